#include "rpc/udp/server.h"

#include <sys/socket.h>

#include "io/socket.h"

namespace rpc::udp {
namespace {

// A flood must leave the loop time for its other work.
constexpr int kDatagramsPerTurn = 16;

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
    const sockaddr_in6 address{.sin6_family = AF_INET6, .sin6_addr = info.ipi6_addr};
    std::memcpy(&storage, &address, sizeof address);
  }
  return io::Address(reinterpret_cast<sockaddr*>(&storage)).with_port(bound.port());
}

}  // namespace

io::Result<std::unique_ptr<Server>> Server::open(const io::Address& address, SmallProgram program) {
  io::Fd fd(socket(address.family(), SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd) return io::system_error("cannot open a socket");
  enable(fd, IPPROTO_IP, IP_FREEBIND);  // The address may come later.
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
  return std::unique_ptr<Server>(new Server(std::move(fd), std::move(program)));
}

Server::Server(io::Fd fd, SmallProgram program)
    : fd_(std::move(fd)),
      address_(io::local_address(fd_.get())),
      program_(std::move(program)),
      watcher_(fd_.get(), io::Readiness::kReadable, [this] {
        for (int count = 0; count < kDatagramsPerTurn; ++count) {
          if (!answer_one()) break;
        }
      }) {
  watcher_.start();
}

bool Server::answer_one() {
  std::array<std::byte, kMaxSmallCallBytes> message;
  sockaddr_storage sender{};
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(in6_pktinfo))> control{};
  iovec piece{message.data(), message.size()};
  msghdr header{.msg_name = &sender,
                .msg_namelen = sizeof sender,
                .msg_iov = &piece,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
  const ssize_t received = recvmsg(fd_.get(), &header, 0);
  if (received < 0) return false;
  if ((header.msg_flags & MSG_TRUNC) != 0) return true;

  const io::Address peer(reinterpret_cast<sockaddr*>(&sender));
  program_.answer(Bytes(message.data(), static_cast<size_t>(received)), peer,
                  destination_of(header, address_), true, reply_);
  if (reply_.size() == 0) return true;
  // The same control data makes the reply come from the address that was called. If it cannot be
  // sent, the caller asks again.
  piece = {const_cast<std::byte*>(reply_.xdr().data()), reply_.size()};
  sendmsg(fd_.get(), &header, 0);
  return true;
}

}  // namespace rpc::udp
