#include "rpc/udp/socket.h"

#include <sys/socket.h>

#include <cstring>

#include "io/socket.h"

namespace rpc::udp {
namespace {

struct alignas(cmsghdr) Control {
  std::array<std::byte, CMSG_SPACE(sizeof(in6_pktinfo))> bytes{};
};

void enable(const io::Fd& fd, int level, int option) {
  const int on = 1;
  setsockopt(fd.get(), level, option, &on, sizeof on);
}

// Where a datagram was sent to, which a socket that is bound to a wildcard does not know.
io::Address destination_of(msghdr& header, const io::Address& bound) {
  const cmsghdr* item = CMSG_FIRSTHDR(&header);
  if (item == nullptr) return bound;
  sockaddr_storage storage{};
  if (item->cmsg_level == IPPROTO_IP) {
    in_pktinfo info{};
    std::memcpy(&info, CMSG_DATA(item), sizeof info);
    const sockaddr_in address{.sin_family = AF_INET, .sin_addr = info.ipi_spec_dst};
    std::memcpy(&storage, &address, sizeof address);
  } else {
    in6_pktinfo info{};
    std::memcpy(&info, CMSG_DATA(item), sizeof info);
    const sockaddr_in6 address{
        .sin6_family = AF_INET6,
        .sin6_addr = info.ipi6_addr,
        .sin6_scope_id = IN6_IS_ADDR_LINKLOCAL(&info.ipi6_addr) ? info.ipi6_ifindex : 0};
    std::memcpy(&storage, &address, sizeof address);
  }
  return io::Address(reinterpret_cast<sockaddr*>(&storage)).with_port(bound.port());
}

template <class Info>
void attach(msghdr& header, Control& control, int level, int type, const Info& info) {
  const cmsghdr item{.cmsg_len = CMSG_LEN(sizeof info), .cmsg_level = level, .cmsg_type = type};
  std::memcpy(control.bytes.data(), &item, sizeof item);
  std::memcpy(control.bytes.data() + CMSG_LEN(0), &info, sizeof info);
  header.msg_control = control.bytes.data();
  header.msg_controllen = CMSG_SPACE(sizeof info);
}

void set_source(msghdr& header, Control& control, const io::Address& local) {
  if (local.family() == AF_INET) {
    const auto* address = reinterpret_cast<const sockaddr_in*>(local.raw());
    attach(header, control, IPPROTO_IP, IP_PKTINFO, in_pktinfo{.ipi_spec_dst = address->sin_addr});
  } else {
    const auto* address = reinterpret_cast<const sockaddr_in6*>(local.raw());
    attach(header, control, IPPROTO_IPV6, IPV6_PKTINFO,
           in6_pktinfo{address->sin6_addr, address->sin6_scope_id});
  }
}

}  // namespace

io::Result<Socket> Socket::open(const io::Address& address) {
  io::Fd fd(socket(address.family(), SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd) return io::system_error("cannot open a socket");
  enable(fd, IPPROTO_IP, IP_FREEBIND);
  if (address.family() == AF_INET6) {
    enable(fd, IPPROTO_IPV6, IPV6_V6ONLY);
    enable(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO);
  } else {
    enable(fd, IPPROTO_IP, IP_PKTINFO);
  }
  if (bind(fd.get(), address.raw(), address.raw_size()) != 0) {
    const int code = errno;
    return io::system_error("cannot listen on UDP " + address.text(), code);
  }
  return Socket(std::move(fd));
}

Socket::Socket(io::Fd fd) : fd_(std::move(fd)), address_(io::local_address(fd_.get())) {}

std::optional<Arrival> Socket::receive(std::span<std::byte> into) const {
  sockaddr_storage sender{};
  Control control;
  iovec piece{into.data(), into.size()};
  msghdr header{.msg_name = &sender,
                .msg_namelen = sizeof sender,
                .msg_iov = &piece,
                .msg_iovlen = 1,
                .msg_control = control.bytes.data(),
                .msg_controllen = control.bytes.size()};
  const ssize_t received = recvmsg(fd_.get(), &header, 0);
  if (received < 0) return std::nullopt;
  return Arrival{(header.msg_flags & MSG_TRUNC) != 0 ? 0 : static_cast<size_t>(received),
                 io::Address(reinterpret_cast<sockaddr*>(&sender)),
                 destination_of(header, address_)};
}

bool Socket::answer(const Arrival& call, Bytes reply) const {
  Control control;
  iovec piece{const_cast<std::byte*>(reply.data()), reply.size()};
  msghdr header{.msg_name = const_cast<sockaddr*>(call.peer.raw()),
                .msg_namelen = call.peer.raw_size(),
                .msg_iov = &piece,
                .msg_iovlen = 1};
  set_source(header, control, call.local);
  return sendmsg(fd_.get(), &header, 0) >= 0;
}

}  // namespace rpc::udp
