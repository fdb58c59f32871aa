// The exports being served, and which of them a handle or a MOUNT path leads to.
#pragma once

#include <map>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "nfs/access/caller.h"
#include "nfs/local/handles/volume.h"
#include "nfs/local/identity/group_cache.h"
#include "nfs/local/turns/disk_queue.h"

namespace nfs::local {

struct ServedExport {
  access::Export settings;
  std::shared_ptr<Volume> volume;
  std::shared_ptr<GroupCache> groups;  // Null unless the server looks groups up.
  std::shared_ptr<ExportQueue> queue;
  bool holds_state_dir = false;
  bool answered_reload = true;        // If not, it has the directory that it had before.
  std::vector<ServedExport> by_rule;  // A copy for each of `settings.rules`, if there are any.
};

// No question takes longer than a search of a sorted list.
class ExportTable {
 public:
  void add(ServedExport served);

  auto begin() const { return exports_.begin(); }
  auto end() const { return exports_.end(); }
  size_t size() const { return exports_.size(); }

  // These two give null if there is none.
  const ServedExport* with_id(ExportId id) const;
  const ServedExport* with_name(std::string_view name) const;
  // Whether some export has `peer` among its clients.
  bool admits(const io::Address& peer, const io::Address& local) const {
    return all_clients_.allows(peer, local);
  }
  const access::ClientList& all_clients() const { return all_clients_; }

 private:
  std::vector<ServedExport> exports_;
  std::unordered_map<ExportId, size_t> by_id_;
  std::map<std::string, size_t, std::less<>> by_name_;
  access::ClientList all_clients_{.this_machine = false};
};

// The one that the handle claims. Its signature is checked when the file is found.
fs::Result<const ServedExport*> export_of_handle(const ExportTable& table,
                                                 const fs::Handle& handle);

// Of those with a rule for `caller`, the one whose name is the longest start of `path`. `below`
// gets the rest of `path`.
fs::Result<const ServedExport*> export_of_path(const ExportTable& table, std::string_view path,
                                               std::vector<std::string_view>& below,
                                               const access::Caller& caller);

}  // namespace nfs::local
