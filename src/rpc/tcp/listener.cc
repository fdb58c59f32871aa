#include "rpc/tcp/listener.h"

#include "io/socket.h"
#include "rpc/tcp/connection.h"

namespace rpc::tcp {
namespace {

constexpr int kAcceptsPerPoll = 64;
// A flood must not pile up descriptors in a busy worker's mailbox.
constexpr size_t kMaxArrivingSockets = 16;

}  // namespace

io::Result<std::unique_ptr<Listener>> Listener::open(const io::Address& address,
                                                     std::vector<Endpoint*> endpoints) {
  auto fd = io::listen_tcp(address);
  if (!fd) return fd.error();
  return std::unique_ptr<Listener>(new Listener(std::move(*fd), std::move(endpoints)));
}

Listener::Listener(io::Fd fd, std::vector<Endpoint*> endpoints)
    : address_(io::local_address(fd.get())),
      endpoints_(std::move(endpoints)),
      acceptor_(
          std::move(fd), kAcceptsPerPoll,
          [this](io::Fd accepted, const io::Address& peer) {
            hand_over(std::move(accepted), peer);
          },
          [this] { return find_ready_endpoint(); }) {}

bool Listener::find_ready_endpoint() {
  for (size_t tried = 0; tried < endpoints_.size(); ++tried, ++next_endpoint_) {
    Endpoint& next = *endpoints_[next_endpoint_ % endpoints_.size()];
    if (next.arriving_sockets() < kMaxArrivingSockets) return true;
  }
  return false;
}

void Listener::hand_over(io::Fd fd, const io::Address& peer) {
  Endpoint* endpoint = endpoints_[next_endpoint_++ % endpoints_.size()];
  ++endpoint->arriving_sockets();
  endpoint->loop().post([endpoint, accepted = std::make_shared<io::Fd>(std::move(fd)), peer] {
    serve_connection(*endpoint, std::move(*accepted), peer);
    --endpoint->arriving_sockets();
  });
}

}  // namespace rpc::tcp
