#include "io/acceptor.h"

#include <sys/socket.h>

#include "io/log.h"
#include "io/socket.h"

namespace io {
namespace {

constexpr auto kPauseWhenExhausted = std::chrono::milliseconds(200);
constexpr auto kPauseWhenNotReady = std::chrono::milliseconds(1);

}  // namespace

Acceptor::Acceptor(Fd listening, int accepts_per_poll, OnAccepted on_accepted, IsReady is_ready)
    : listening_(std::move(listening)),
      accepts_per_poll_(accepts_per_poll),
      on_accepted_(std::move(on_accepted)),
      is_ready_(std::move(is_ready)),
      watcher_(listening_.get(), Readiness::kReadable, [this] { accept_waiting(); }),
      pause_([this] { watcher_.start(); }) {
  watcher_.start();
}

void Acceptor::stop() {
  watcher_.stop();
  pause_.stop();
}

void Acceptor::accept_waiting() {
  for (int i = 0; i < accepts_per_poll_; ++i) {
    if (is_ready_ && !is_ready_()) {
      watcher_.stop();
      return pause_.start(kPauseWhenNotReady);
    }
    sockaddr_storage storage{};
    socklen_t size = sizeof storage;
    auto* peer = reinterpret_cast<sockaddr*>(&storage);
    Fd fd(accept4(listening_.get(), peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!fd) {
      const int code = errno;
      if (code == EMFILE || code == ENFILE || code == ENOBUFS || code == ENOMEM) pause(code);
      return;
    }
    on_accepted_(std::move(fd), Address(peer));
  }
}

void Acceptor::pause(int error) {
  const Address address = local_address(listening_.get());
  const bool has_address = address.family() == AF_INET || address.family() == AF_INET6;
  log(LogLevel::kWarning, "cannot accept on {}: {}; raise LimitNOFILE or ulimit -n",
      has_address ? address.text() : "a local socket", describe_errno(error));
  watcher_.stop();
  pause_.start(kPauseWhenExhausted);
}

}  // namespace io
