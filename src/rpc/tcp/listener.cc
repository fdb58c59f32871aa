#include "rpc/tcp/listener.h"

#include <sys/socket.h>

#include "io/log.h"
#include "io/socket.h"
#include "rpc/tcp/connection.h"

namespace rpc::tcp {
namespace {

constexpr int kAcceptsPerPoll = 64;
// The listener stays readable while there is no descriptor to accept with, and would spin.
constexpr auto kPauseWhenExhausted = std::chrono::milliseconds(200);

}  // namespace

io::Result<std::unique_ptr<Listener>> Listener::open(const io::Address& address,
                                                     std::vector<Endpoint*> endpoints) {
  auto fd = io::listen_tcp(address);
  if (!fd) return fd.error();
  return std::unique_ptr<Listener>(new Listener(std::move(*fd), std::move(endpoints)));
}

Listener::Listener(io::Fd fd, std::vector<Endpoint*> endpoints)
    : fd_(std::move(fd)),
      address_(io::local_address(fd_.get())),
      endpoints_(std::move(endpoints)),
      watcher_(fd_.get(), io::Readiness::kReadable, [this] { accept_waiting(); }),
      pause_([this] { watcher_.start(); }) {
  watcher_.start();
}

void Listener::accept_waiting() {
  for (int i = 0; i < kAcceptsPerPoll; ++i) {
    sockaddr_storage storage{};
    socklen_t size = sizeof storage;
    auto* raw_peer = reinterpret_cast<sockaddr*>(&storage);
    io::Fd fd(accept4(fd_.get(), raw_peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!fd) {
      const int code = errno;
      if (code == EMFILE || code == ENFILE || code == ENOBUFS || code == ENOMEM) {
        io::log(io::LogLevel::kWarning, "cannot accept on {}: {}; raise LimitNOFILE or ulimit -n",
                address_.text(), io::describe_errno(code));
        watcher_.stop();
        pause_.start(kPauseWhenExhausted);
      }
      return;
    }
    Endpoint* endpoint = endpoints_[next_endpoint_++ % endpoints_.size()];
    endpoint->loop().post([endpoint, accepted = std::make_shared<io::Fd>(std::move(fd)),
                           peer = io::Address(raw_peer)] {
      serve_connection(*endpoint, std::move(*accepted), peer);
    });
  }
}

}  // namespace rpc::tcp
