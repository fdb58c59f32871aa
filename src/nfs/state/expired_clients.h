// The clients whose leases have run out, and who keep their locks until those are in the way.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "nfs/fs/types.h"

namespace nfs::state {

// Threads: one.
class ExpiredClients {
 public:
  // For each client, whether it has been revoked and its locks on the file are yet to be released.
  using OnFile = std::map<std::string, bool>;

  void add(const std::string& client, std::function<bool()> try_revoke);
  // It may have locks on `file`. False, and no change, unless it is expired.
  bool add_file(const std::string& client, const fs::Handle& file);
  void remove(const std::string& client);

  // Asks the client's protocol. Either way it is then no longer expired. Gives its files, each of
  // which needs a note_released(): none if it was not expired, or has just renewed.
  std::set<fs::Handle> try_revoke(const std::string& client);
  void note_released(const std::string& client, const fs::Handle& file);

  bool has_file(const fs::Handle& file) const { return files_.contains(file); }
  OnFile on_file(const fs::Handle& file) const;

 private:
  struct Client {
    std::function<bool()> try_revoke;
    std::set<fs::Handle> files;
  };

  void unlist(const std::string& client, const fs::Handle& file, bool revoked);

  std::map<std::string, Client> clients_;
  std::map<fs::Handle, OnFile> files_;
};

}  // namespace nfs::state
