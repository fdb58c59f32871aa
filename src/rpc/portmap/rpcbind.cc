#include "rpc/portmap/rpcbind.h"

#include <sys/socket.h>

#include "io/fd.h"

namespace rpc::portmap {
namespace {

constexpr size_t kMaxTableBytes = 1 << 20;

}  // namespace

// Over TCP, rpcbind takes changes only from a privileged port.
Rpcbind::Rpcbind(ServerAddress address)
    : client_(std::move(address), {.max_reply_bytes = kMaxTableBytes, .privileged_port = true}) {}

io::Task<io::Result<std::vector<Entry>>> Rpcbind::dump() {
  const Procedure procedure = procedure_of(Operation::kDump);
  const auto results = co_await client_.call(procedure, Bytes());
  if (!results) co_return results.error();
  XdrReader in(*results);
  std::vector<Entry> entries;
  while (in.boolean()) entries.push_back(decode_entry(in));
  if (!in.ok()) co_return io::Error::fixed(EBADMSG, "rpcbind sent a malformed table");
  co_return entries;
}

io::Task<io::Result<void>> Rpcbind::change(Operation operation, const Entry& entry) {
  XdrWriter arguments;
  encode(arguments, entry);
  const Procedure procedure = procedure_of(operation);
  const auto results = co_await client_.call(procedure, arguments.xdr());
  if (!results) co_return results.error();
  if (!XdrReader(*results).boolean()) co_return io::Error::fixed(EPERM, "rpcbind refused");
  co_return io::Result<void>();
}

bool is_alive(const Entry& entry) {
  const auto address = parse_universal_address(entry.address);
  if (!address) return true;
  const io::Fd probe(
      socket(address->family(), (is_datagram(entry) ? SOCK_DGRAM : SOCK_STREAM) | SOCK_CLOEXEC, 0));
  if (!probe) return errno != EAFNOSUPPORT;
  // What is left of a dead server's connections must not count.
  const int reuse = is_datagram(entry) ? 0 : 1;
  setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
  const int on = 1;
  if (address->family() == AF_INET6) {
    setsockopt(probe.get(), IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on);
  }
  const io::Address any = wildcard_address(address->family(), address->port());
  return bind(probe.get(), any.raw(), any.raw_size()) != 0;
}

uint16_t port_of(const Entry& entry) {
  const auto address = parse_universal_address(entry.address);
  return address ? address->port() : 0;
}

}  // namespace rpc::portmap
