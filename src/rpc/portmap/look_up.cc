#include "rpc/portmap/look_up.h"

#include <fmt/core.h>

#include "rpc/portmap/protocol.h"

namespace rpc::portmap {
namespace {

constexpr size_t kMaxAddressBytes = 128;

uint16_t decode_port(XdrReader& in, uint32_t protocol_version) {
  if (protocol_version == kPortmapVersion) return static_cast<uint16_t>(in.u32_up_to(UINT16_MAX));
  const std::string_view text = in.string(kMaxAddressBytes);
  if (text.empty()) return 0;
  const auto address = parse_universal_address(text);
  if (!address) in.fail();
  return address ? address->port() : 0;
}

}  // namespace

io::Task<io::Result<uint16_t>> look_up(io::Address portmapper, uint32_t program, uint32_t version,
                                       const ClientOptions& options) {
  // Every portmapper has version 2, but that knows only IPv4.
  const uint32_t protocol = portmapper.family() == AF_INET ? kPortmapVersion : kRpcbindVersion;
  XdrWriter arguments;
  if (protocol == kPortmapVersion) {
    const uint32_t transport = options.datagram ? IPPROTO_UDP : IPPROTO_TCP;
    for (const uint32_t word : {program, version, transport, 0U}) arguments.u32(word);
  } else {
    encode(arguments, Entry{program, version, netid_of(AF_INET6, options.datagram)});
  }

  Client client(portmapper, options);
  const Procedure get = procedure_of(Operation::kGet, protocol);
  const auto results = co_await client.call(get, arguments.xdr());
  if (!results) co_return results.error();
  XdrReader in(*results);
  const uint16_t port = decode_port(in, protocol);
  if (!in.ok()) co_return io::Error(EBADMSG, portmapper.text() + " sent a malformed reply");
  if (port == 0) {
    co_return io::Error(ENOENT, fmt::format("program {} is not registered for {} at {}", program,
                                            options.datagram ? "UDP" : "TCP", portmapper.text()));
  }
  co_return port;
}

}  // namespace rpc::portmap
