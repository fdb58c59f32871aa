#include "rpc/udp/listener.h"

#include "rpc/udp/small_program.h"

namespace rpc::udp {
namespace {

// A flood must not pile up in a busy worker's mailbox. Those who are dropped ask again.
constexpr size_t kMaxArrivingCalls = 256;

size_t hash_of(const io::Host& host) {
  return std::hash<std::string_view>()(as_text(std::as_bytes(std::span(host))));
}

}  // namespace

io::Result<std::unique_ptr<Listener>> Listener::open(const io::Address& address,
                                                     std::vector<uint32_t> programs,
                                                     std::vector<Endpoint*> endpoints) {
  auto socket = Socket::open(address);
  if (!socket) return socket.error();
  return std::unique_ptr<Listener>(new Listener(
      std::make_shared<Port>(std::move(*socket), std::move(programs)), std::move(endpoints)));
}

Listener::Listener(std::shared_ptr<Port> port, std::vector<Endpoint*> endpoints)
    : port_(std::move(port)),
      endpoints_(std::move(endpoints)),
      watcher_(port_->socket.fd(), io::Readiness::kReadable, [this] {
        for (int count = 0; count < kDatagramsPerTurn; ++count) {
          if (!hand_over_one()) break;
        }
      }) {
  watcher_.start();
}

bool Listener::hand_over_one() {
  std::array<std::byte, kMaxSmallCallBytes> buffer;
  const std::optional<Arrival> arrival = port_->socket.receive(buffer);
  if (!arrival) return false;
  const Bytes message(buffer.data(), arrival->bytes);
  // Two servers that answered replies could be set talking to each other for ever.
  if (direction_of(message) != Direction::kCall) return true;
  if (port_->arriving_calls >= kMaxArrivingCalls) return true;

  ++port_->arriving_calls;
  Endpoint* endpoint = endpoints_[hash_of(arrival->peer.host()) % endpoints_.size()];
  endpoint->loop().post([endpoint, port = port_, from = *arrival,
                         copy = std::vector(message.begin(), message.end())]() mutable {
    --port->arriving_calls;
    serve_datagram(*endpoint, std::move(port), from, std::move(copy));
  });
  return true;
}

}  // namespace rpc::udp
