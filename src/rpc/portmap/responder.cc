#include "rpc/portmap/responder.h"

#include "io/acceptor.h"
#include "rpc/tcp/records.h"

namespace rpc::portmap {
namespace {

constexpr auto kVisitorPatience = std::chrono::seconds(30);

}  // namespace

struct Responder::Door {
  Door(Responder& responder, io::Fd listening, std::unique_ptr<udp::Server> server)
      : datagrams(std::move(server)),
        acceptor(std::move(listening), 1, [&responder](io::Fd fd, const io::Address& peer) {
          responder.let_in(std::move(fd), peer);
        }) {}

  std::unique_ptr<udp::Server> datagrams;
  io::Acceptor acceptor;
};

struct Responder::Visitor : io::ListNode {
  Visitor(io::Fd fd, const io::Address& from)
      : socket(std::move(fd)),
        peer(from),
        local(io::local_address(socket.fd())),
        reader(socket, udp::kMaxSmallCallBytes, kVisitorPatience),
        writer(socket, kVisitorPatience) {}

  io::Socket socket;
  io::Address peer;
  io::Address local;
  tcp::RecordReader reader;
  tcp::RecordWriter writer;
};

Responder::Responder(std::vector<Entry> entries)
    : registry_(std::move(entries)),
      program_{kProgram,
               {kPortmapVersion, kNewestVersion},
               [this](udp::SmallCall& call, XdrWriter& results) {
                 return registry_.handle(call, results);
               }} {}

Responder::~Responder() = default;

io::Result<void> Responder::listen(const io::Address& address) {
  auto fd = io::listen_tcp(address);
  if (!fd) return fd.error();
  auto datagrams = udp::Server::open(address, program_);
  if (!datagrams) return datagrams.error();
  doors_.push_back(std::make_unique<Door>(*this, std::move(*fd), std::move(*datagrams)));
  return {};
}

io::Task<> Responder::stop() {
  doors_.clear();
  while (Visitor* visitor = visitors_.pop_front()) visitor->socket.shut_down();
  while (visitor_count_ > 0) co_await visitor_left_.wait();
}

void Responder::let_in(io::Fd fd, const io::Address& peer) {
  if (visitor_count_ >= kMaxConnections && !visitors_.empty()) {
    visitors_.pop_front()->socket.shut_down();
  }
  serve(std::move(fd), peer);
}

io::Detached Responder::serve(io::Fd fd, io::Address peer) {
  Visitor visitor(std::move(fd), peer);
  ++visitor_count_;
  bool open = true;
  while (open && !visitor.socket.is_shut_down()) {
    visitors_.push_back(visitor);
    open = co_await answer_next(visitor);
  }
  --visitor_count_;
  visitor_left_.notify_all();
}

io::Task<bool> Responder::answer_next(Visitor& visitor) {
  const auto begun = co_await visitor.reader.next_record(kVisitorPatience);
  if (!begun) co_return false;
  // One byte more than a record may have, so that reading always reaches its end.
  std::vector<std::byte> message(udp::kMaxSmallCallBytes + 1);
  const auto size = co_await visitor.reader.read(message);
  if (!size) co_return false;
  message.resize(*size);

  XdrWriter reply;
  program_.answer(message, visitor.peer, visitor.local, false, reply);
  if (reply.size() == 0) co_return false;
  const Message whole = reply.message();
  const auto sent = co_await visitor.writer.send(whole);
  co_return sent.ok();
}

}  // namespace rpc::portmap
