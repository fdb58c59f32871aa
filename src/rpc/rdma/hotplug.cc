#include "rpc/rdma/hotplug.h"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <array>

namespace rpc::rdma {

HotplugMonitor::Source::Source(HotplugMonitor& monitor, io::Fd socket, std::string_view keyword)
    : fd(std::move(socket)), watcher(fd.get(), io::Readiness::kReadable, [this, &monitor, keyword] {
        monitor.read(fd.get(), keyword);
      }) {
  watcher.start();
}

HotplugMonitor::HotplugMonitor(std::function<void()> on_change) : on_change_(std::move(on_change)) {
  constexpr uint32_t kKernelUevents = 1;
  subscribe(NETLINK_KOBJECT_UEVENT, kKernelUevents, "infiniband");
  subscribe(NETLINK_ROUTE, RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR, "");
}

void HotplugMonitor::subscribe(int protocol, uint32_t groups, std::string_view keyword) {
  io::Fd fd(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol));
  const sockaddr_nl address{.nl_family = AF_NETLINK, .nl_groups = groups};
  if (fd && bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
    sources_.emplace_back(*this, std::move(fd), keyword);
  }
}

void HotplugMonitor::read(int fd, std::string_view keyword) {
  std::array<char, 2048> message;
  const ssize_t bytes = recv(fd, message.data(), message.size(), 0);
  const bool missed_some = bytes < 0 && errno == ENOBUFS;
  if (missed_some || (bytes > 0 && std::string_view(message.data(), bytes).find(keyword) !=
                                       std::string_view::npos)) {
    on_change_();
  }
}

}  // namespace rpc::rdma
