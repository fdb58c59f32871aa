#include <fmt/core.h>
#include <unistd.h>

#include "nfs/v3/nlm/service.h"
#include "nfs/v3/nlm/status_monitor.h"
#include "rpc/portmap/rpcbind.h"

namespace nfs::v3::nlm {
namespace {

using rpc::portmap::Entry;

std::optional<std::string> registration_problem(const std::vector<Entry>& table, uint16_t port) {
  bool registered = false;
  for (const Entry& entry : table) {
    if (entry.program != kProgram || entry.version != kVersion || is_datagram(entry)) continue;
    registered |= port_of(entry) == port;
    if (port_of(entry) == port || !is_alive(entry)) continue;
    return fmt::format(
        "file locks are not served, because another lock manager, usually the kernel's lockd, is "
        "registered on port {}; stop nfs-server and this machine's NFSv3 mounts without nolock, "
        "and this server registers again within seconds",
        port_of(entry));
  }
  const Entry own{
      .address = rpc::portmap::universal_address(rpc::portmap::wildcard_address(AF_INET, port))};
  if (registered || !is_alive(own)) return std::nullopt;
  return fmt::format(
      "clients' file locks hang, because the lock manager on port {} is not registered with "
      "rpcbind; set portmap = auto, and reload or restart this server",
      port);
}

}  // namespace

io::Task<std::vector<std::string>> check(Settings settings) {
  std::vector<std::string> problems;
  rpc::portmap::Rpcbind rpcbind(rpc::portmap::loopback_address(AF_INET, settings.portmap_port));
  const auto table = co_await rpcbind.dump();
  if (const auto problem = table ? registration_problem(*table, settings.port) : std::nullopt) {
    problems.push_back(*problem);
  }

  const StatusMonitor monitor(settings.portmap_port, rpc::ClientOptions());
  const auto answered = co_await monitor.probe();
  if (!answered) problems.push_back(describe_missing_monitor(answered.error()));

  if (::access(settings.sm_notify.c_str(), X_OK) != 0) {
    problems.push_back(
        fmt::format("file locks are lost when the server restarts, because {} cannot be run; "
                    "install nfs-common",
                    settings.sm_notify));
  }
  co_return problems;
}

}  // namespace nfs::v3::nlm
