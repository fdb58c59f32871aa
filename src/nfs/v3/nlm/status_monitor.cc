#include "nfs/v3/nlm/status_monitor.h"

#include <fmt/core.h>

#include "nfs/v3/nlm/protocol.h"
#include "rpc/portmap/look_up.h"
#include "rpc/portmap/protocol.h"

namespace nfs::v3::nlm {
namespace {

constexpr uint32_t kMonitorNull = 0;
constexpr uint32_t kMonitorWatch = 2;
constexpr uint32_t kMonitorUnwatch = 3;

// `mon_id`. Addresses serve as names, so that nothing depends on what a client calls itself.
void encode_watch_id(rpc::XdrWriter& out, const Route& client) {
  out.string(client.peer.host_text());
  out.string(client.local.host_text());
  out.u32(kProgram);
  out.u32(kVersion);
  out.u32(static_cast<uint32_t>(Operation::kNotify));
}

}  // namespace

io::Task<io::Result<void>> StatusMonitor::probe() const {
  const auto results = co_await call(kMonitorNull, rpc::Bytes());
  if (!results) co_return results.error();
  co_return io::Result<void>();
}

io::Task<io::Result<void>> StatusMonitor::watch(Route client, MonitorCookie cookie) const {
  rpc::XdrWriter arguments;
  encode_watch_id(arguments, client);
  arguments.fixed(cookie);
  const auto results = co_await call(kMonitorWatch, arguments.xdr());
  if (!results) co_return results.error();
  rpc::XdrReader in(*results);
  if (in.u32() == 0 && in.ok()) co_return io::Result<void>();
  co_return io::Error(EPERM, "it will not watch " + client.peer.host_text() + ", see its log");
}

io::Task<io::Result<void>> StatusMonitor::unwatch(Route client) const {
  rpc::XdrWriter arguments;
  encode_watch_id(arguments, client);
  const auto results = co_await call(kMonitorUnwatch, arguments.xdr());
  if (!results) co_return results.error();
  co_return io::Result<void>();
}

io::Task<io::Result<rpc::Client::Results>> StatusMonitor::call(uint32_t number,
                                                               rpc::Bytes arguments) const {
  const io::Address portmapper = rpc::portmap::loopback_address(AF_INET, portmap_port_);
  const auto port =
      co_await rpc::portmap::look_up(portmapper, kStatusProgram, kStatusVersion, options_);
  if (!port) co_return port.error();
  rpc::Client statd(portmapper.with_port(*port), options_);
  const rpc::Procedure procedure{kStatusProgram, kStatusVersion, number};
  auto results = co_await statd.call(procedure, arguments);
  co_return results;
}

std::string describe_missing_monitor(const io::Error& error) {
  return fmt::format(
      "file locks are refused, because rpc.statd is not available ({}); install nfs-common and "
      "run `systemctl restart rpc-statd`, with this server stopped unless rpcbind is running",
      error.message());
}

}  // namespace nfs::v3::nlm
