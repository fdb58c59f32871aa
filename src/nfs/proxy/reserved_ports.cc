#include "nfs/proxy/reserved_ports.h"

#include "io/socket.h"

namespace nfs::proxy {

ReservedPorts::ReservedPorts(const io::Host& client) {
  // Neighbouring addresses get different starts.
  uint64_t number = 0;
  for (const uint8_t byte : client) number = (number * 256 + byte) % (kCount * (kCount - 1));
  start_ = static_cast<unsigned>(number % kCount);
  stride_ = static_cast<unsigned>(1 + number % (kCount - 1));
}

io::SysResult<void> bind_source(int fd, const io::Address& source) {
  const int on = 1;
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (bind(fd, source.raw(), source.raw_size()) != 0) return io::Errno{errno};
  return {};
}

io::Address any_address(int family) {
  return *io::Address::parse(family == AF_INET6 ? "::" : "0.0.0.0");
}

io::Result<void> check_reserved_ports() {
  const auto fd = io::tcp_socket(AF_INET);
  if (!fd) return fd.error();
  const auto bound = bind_source(fd->get(), any_address(AF_INET).with_port(ReservedPorts::kFirst));
  if (bound || bound.error().code == EADDRINUSE) return {};
  return io::Error(
      bound.error().code,
      "cannot call the upstream from a reserved port: " + io::describe_errno(bound.error().code) +
          "; run as root or with CAP_NET_BIND_SERVICE, or set reserved_port = no in "
          "[upstream] and let the upstream accept any port (the export option "
          "`insecure`)");
}

}  // namespace nfs::proxy
