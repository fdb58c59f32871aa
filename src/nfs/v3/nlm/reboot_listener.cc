#include "nfs/v3/nlm/reboot_listener.h"

#include "nfs/v3/nlm/protocol.h"
#include "nfs/v3/nlm/status_monitor.h"
#include "rpc/portmap/protocol.h"

namespace nfs::v3::nlm {
namespace {

constexpr size_t kMaxMonitorNameBytes = 1024;

rpc::Status handle_monitor_call(rpc::udp::SmallCall& call, const OnReboot& on_reboot) {
  const auto operation = static_cast<Operation>(call.procedure.number);
  if (operation == Operation::kNull) return rpc::Status::kSuccess;
  if (operation != Operation::kNotify) return rpc::Status::kProcedureUnavailable;
  call.arguments.string(kMaxMonitorNameBytes);
  const uint32_t boot = call.arguments.u32();
  const rpc::Bytes cookie = call.arguments.fixed(sizeof(MonitorCookie));
  if (!call.arguments.ok()) return rpc::Status::kGarbageArguments;
  if (call.peer.is_loopback()) on_reboot(cookie, boot);
  return rpc::Status::kSuccess;  // In any case, or statd would repeat news for an earlier server.
}

}  // namespace

io::Result<std::unique_ptr<rpc::udp::Server>> listen_for_reboots(uint16_t port,
                                                                 OnReboot on_reboot) {
  const rpc::udp::SmallProgram program{
      kProgram,
      {kVersion, kVersion},
      [on_reboot = std::move(on_reboot)](rpc::udp::SmallCall& call, rpc::XdrWriter&) {
        return handle_monitor_call(call, on_reboot);
      }};
  const io::Address address = rpc::portmap::loopback_address(AF_INET, port);
  auto server = rpc::udp::Server::open(address, program);
  if (!server) server = rpc::udp::Server::open(address.with_port(0), program);
  return server;
}

}  // namespace nfs::v3::nlm
