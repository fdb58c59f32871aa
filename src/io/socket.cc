#include "io/socket.h"

#include <netinet/tcp.h>
#include <sys/socket.h>

namespace io {
namespace {

constexpr int kKeepAliveIdleSeconds = 60;
constexpr int kKeepAliveIntervalSeconds = 10;
constexpr int kKeepAliveProbes = 6;

void set_option(const Fd& fd, int level, int name, int value) {
  setsockopt(fd.get(), level, name, &value, sizeof value);
}

}  // namespace

Socket::Direction::Direction(int fd, Readiness readiness)
    : watcher(fd, readiness, [this] { resume(0); }), timer([this] { resume(ETIMEDOUT); }) {}

void Socket::Direction::resume(int error) {
  // libev does not tell the kernel of a stop that is undone before the next poll.
  watcher.stop();
  timer.stop();
  outcome = error;
  std::exchange(waiting, nullptr).resume();
}

Socket::Socket(Fd fd)
    : fd_(std::move(fd)),
      reading_(fd_.get(), Readiness::kReadable),
      writing_(fd_.get(), Readiness::kWritable) {}

Task<SysResult<void>> Socket::connect(Address address, Duration timeout) {
  if (::connect(fd(), address.raw(), address.raw_size()) == 0) co_return SysResult<void>();
  if (errno != EINPROGRESS) co_return Errno{errno};
  const auto ready = co_await writable(timeout);
  if (!ready) co_return ready;
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(fd(), SOL_SOCKET, SO_ERROR, &error, &size);
  if (error != 0) co_return Errno{error};
  co_return SysResult<void>();
}

Task<SysResult<void>> Socket::wait(Direction& direction, Duration timeout) {
  if (shut_down_) co_return Errno{ESHUTDOWN};
  direction.watcher.start();
  direction.timer.start(timeout);
  const int error = co_await direction;
  if (shut_down_) co_return Errno{ESHUTDOWN};
  if (error != 0) co_return Errno{error};
  co_return SysResult<void>();
}

void Socket::shut_down() {
  if (std::exchange(shut_down_, true)) return;
  ::shutdown(fd(), SHUT_RDWR);
  for (Direction* direction : {&reading_, &writing_}) {
    if (direction->waiting) direction->timer.start(Duration::zero());
  }
}

Result<Fd> tcp_socket(int family) {
  Fd fd(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd) return system_error("cannot open a socket");
  set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, kKeepAliveIdleSeconds);
  set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, kKeepAliveIntervalSeconds);
  set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, kKeepAliveProbes);
  return fd;
}

Result<Fd> listen_tcp(const Address& address) {
  auto fd = tcp_socket(address.family());
  if (!fd) return fd;
  set_option(*fd, SOL_SOCKET, SO_REUSEADDR, 1);
  set_option(*fd, IPPROTO_IP, IP_FREEBIND, 1);
  if (address.family() == AF_INET6) set_option(*fd, IPPROTO_IPV6, IPV6_V6ONLY, 1);
  if (bind(fd->get(), address.raw(), address.raw_size()) != 0 ||
      listen(fd->get(), SOMAXCONN) != 0) {
    const int code = errno;
    return system_error("cannot listen on TCP " + address.text(), code);
  }
  return fd;
}

bool is_assigned(const Address& address) {
  const Fd probe(socket(address.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const Address any_port = address.with_port(0);
  return bind(probe.get(), any_port.raw(), any_port.raw_size()) == 0 || errno != EADDRNOTAVAIL;
}

Address local_address(int fd) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  getsockname(fd, reinterpret_cast<sockaddr*>(&storage), &size);
  return Address(reinterpret_cast<sockaddr*>(&storage));
}

}  // namespace io
