// Tries host names again and again until they resolve.
#pragma once

#include <memory>

#include "io/wakeup.h"
#include "server/conf/unresolved_hosts.h"

namespace server::run {

// Threads: only the loop that made it. It has a thread of its own while there are names to try,
// which nothing waits for.
class LateHosts {
 public:
  // `found` is notified whenever has_found() becomes true.
  explicit LateHosts(io::Wakeup& found) : on_found_(found) {}
  LateHosts(const LateHosts&) = delete;
  ~LateHosts() { abandon(); }

  // In place of those that it sought before.
  void seek(std::set<std::string> names);
  bool has_found() const;
  conf::HostAddresses take_found();

 private:
  class Search;

  void abandon();

  io::Wakeup& on_found_;
  std::shared_ptr<Search> search_;
};

}  // namespace server::run
