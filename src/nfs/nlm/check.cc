#include <fmt/core.h>
#include <unistd.h>

#include "nfs/nlm/service.h"
#include "nfs/nlm/status_monitor.h"
#include "rpc/portmap/rpcbind.h"

namespace nfs::nlm {
namespace {

// The port of a live lock manager that is registered in this server's place, or 0.
uint16_t rival_port(const std::vector<rpc::portmap::Entry>& table, uint16_t own_port) {
  for (const rpc::portmap::Entry& entry : table) {
    if (entry.program != kProgram || entry.version != kVersion || is_datagram(entry)) continue;
    if (port_of(entry) != own_port && is_alive(entry)) return port_of(entry);
  }
  return 0;
}

}  // namespace

io::Task<std::vector<std::string>> check(Settings settings) {
  std::vector<std::string> problems;
  rpc::portmap::Rpcbind rpcbind(rpc::portmap::loopback_address(AF_INET, settings.portmap_port));
  const auto table = co_await rpcbind.dump();
  if (const uint16_t port = table ? rival_port(*table, settings.port) : 0) {
    problems.push_back(fmt::format(
        "file locks are not served, because another lock manager, usually the kernel's lockd, is "
        "registered on port {}; stop nfs-server and this machine's NFSv3 mounts without nolock, "
        "then restart this server",
        port));
  }

  const StatusMonitor monitor(settings.portmap_port, rpc::ClientOptions());
  const auto answered = co_await monitor.probe();
  if (!answered) problems.push_back(describe_missing_monitor(answered.error()));

  if (access(settings.sm_notify.c_str(), X_OK) != 0) {
    problems.push_back(
        fmt::format("file locks are lost when the server restarts, because {} cannot be run; "
                    "install nfs-common",
                    settings.sm_notify));
  }
  co_return problems;
}

}  // namespace nfs::nlm
