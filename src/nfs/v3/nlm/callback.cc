#include "nfs/v3/nlm/callback.h"

#include <unistd.h>

#include <climits>

#include "nfs/v3/nlm/refusing_program.h"
#include "rpc/portmap/look_up.h"

namespace nfs::v3::nlm {
namespace {

constexpr size_t kMaxCallbackReplyBytes = 4096;
constexpr uint32_t kOlderVersion = 3;

io::Task<io::Result<uint16_t>> find_client_port(const Route& route, uint16_t portmap_port,
                                                const rpc::ClientOptions& options) {
  const io::Address portmapper = route.peer.with_port(portmap_port);
  auto port = co_await rpc::portmap::look_up(portmapper, kProgram, kVersion, options);
  if (!port || route.peer.with_port(*port) != route.local) co_return port;
  // The client is this machine, where version 4 is registered to this server. The kernel's lockd
  // serves all its versions on one port.
  auto kernel_port = co_await rpc::portmap::look_up(portmapper, kProgram, kOlderVersion, options);
  if (!kernel_port || *kernel_port != *port) co_return kernel_port;
  co_return io::Error::fixed(ENOENT, "this machine has no lock manager but this server's");
}

}  // namespace

io::Task<io::Result<std::unique_ptr<rpc::Client>>> connect_back(const Route& route,
                                                                bool by_datagram,
                                                                uint16_t portmap_port,
                                                                rpc::Interrupter* interrupter) {
  static const rpc::AuthSys credentials{.machine = own_name()};
  const rpc::ClientOptions options{.max_reply_bytes = kMaxCallbackReplyBytes,
                                   .credentials = &credentials,
                                   .source = route.local,
                                   // Over TCP, closed connections would use those up.
                                   .privileged_port = by_datagram,
                                   .interrupter = interrupter,
                                   .datagram = by_datagram};
  const auto port = co_await find_client_port(route, portmap_port, options);
  if (!port) co_return port.error();
  auto client = std::make_unique<rpc::Client>(route.peer.with_port(*port), options);
  const auto connected = co_await client->connect();
  if (!connected) co_return connected.error();
  co_return client;
}

const std::string& own_name() {
  static const std::string name = [] {
    std::array<char, HOST_NAME_MAX + 1> text{};
    gethostname(text.data(), text.size() - 1);
    return std::string(text.data());
  }();
  return name;
}

}  // namespace nfs::v3::nlm
