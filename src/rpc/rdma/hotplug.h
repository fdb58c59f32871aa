// Notices RDMA devices and IP addresses that come and go, with no polling.
#pragma once

#include <functional>
#include <list>

#include "io/fd.h"
#include "io/watchers.h"

namespace rpc::rdma {

// A hint only: it may fire when nothing of interest changed, and a container may get no events.
class HotplugMonitor {
 public:
  explicit HotplugMonitor(std::function<void()> on_change);

 private:
  struct Source {
    Source(HotplugMonitor& monitor, io::Fd socket, std::string_view keyword);

    io::Fd fd;
    io::FdWatcher watcher;
  };

  void subscribe(int protocol, uint32_t groups, std::string_view keyword);
  void read(int fd, std::string_view keyword);

  std::function<void()> on_change_;
  std::list<Source> sources_;
};

}  // namespace rpc::rdma
