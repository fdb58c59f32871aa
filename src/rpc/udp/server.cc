#include "rpc/udp/server.h"

namespace rpc::udp {

io::Result<std::unique_ptr<Server>> Server::open(const io::Address& address, SmallProgram program) {
  auto socket = Socket::open(address);
  if (!socket) return socket.error();
  return std::unique_ptr<Server>(new Server(std::move(*socket), std::move(program)));
}

Server::Server(Socket socket, SmallProgram program)
    : socket_(std::move(socket)),
      program_(std::move(program)),
      watcher_(socket_.fd(), io::Readiness::kReadable, [this] {
        for (int count = 0; count < kDatagramsPerTurn; ++count) {
          if (!answer_one()) break;
        }
      }) {
  watcher_.start();
}

bool Server::answer_one() {
  std::array<std::byte, kMaxSmallCallBytes> message;
  const std::optional<Arrival> call = socket_.receive(message);
  if (!call) return false;
  program_.answer(Bytes(message.data(), call->bytes), call->peer, call->local, true, reply_);
  if (reply_.size() > 0) socket_.answer(*call, reply_.xdr());
  return true;
}

}  // namespace rpc::udp
