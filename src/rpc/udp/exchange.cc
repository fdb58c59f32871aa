#include "rpc/udp/exchange.h"

#include <algorithm>

#include "io/log.h"
#include "rpc/dispatch/recycled.h"

namespace rpc::udp {
namespace {

// What programs see of a datagram's sender. It lasts for one call.
class Exchange final : public Connection {
 public:
  Exchange(Endpoint& endpoint, const Arrival& arrival)
      : Connection(endpoint, Transport::kUdp, arrival.peer, arrival.local),
        admitted_(endpoint.admits(arrival.peer, arrival.local)) {}

  bool is_stranger() const override { return !admitted_; }

  HeapAccount& heap() {
    return admitted_ ? account().running_heap() : endpoint().memory().strangers_heap();
  }

 private:
  void on_close() override {}
  io::SysResult<void> send_call(Bytes /*message*/) override { return io::Errno{ENOTCONN}; }
  size_t max_unanswered_callbacks() const override { return 0; }

  const bool admitted_;
};

// The dispatcher deals with a malformed header.
bool is_for_another_program(const Port& port, Bytes message) {
  CallHeader header;
  return decode_call(message, header) == Status::kSuccess &&
         std::find(port.programs.begin(), port.programs.end(), header.procedure.program) ==
             port.programs.end();
}

void replace_reply(Call& call, Status status) {
  call.reply.clear();
  encode_reply(call.reply, load_u32(call.message.xdr.data()), status);
}

void send_reply(Port& port, const Arrival& arrival, Call& call) {
  const auto is_allowed = [&] {
    return port.reply_limit.allows(arrival.bytes, call.reply.size(),
                                   call.connection().is_stranger());
  };
  if (!is_allowed()) {
    io::log(io::LogLevel::kDebug, "a reply of {} bytes to {} is not sent over UDP",
            call.reply.size(), arrival.peer.text());
    replace_reply(call, Status::kSystemError);
    if (!is_allowed()) return;
  }
  if (port.socket.answer(arrival, call.reply.xdr())) {
    call.connection().endpoint().counters().udp.sent_bytes.add(call.reply.size());
  }
}

}  // namespace

io::Detached serve_datagram(Endpoint& endpoint, std::shared_ptr<Port> port, Arrival arrival,
                            std::vector<std::byte> message) {
  TransportCounters& counters = endpoint.counters().udp;
  counters.received_bytes.add(message.size());
  std::shared_ptr<Exchange> exchange;
  HeapCharge charge;
  if (endpoint.has_room_for(arrival.peer, Transport::kUdp)) {
    exchange = std::make_shared<Exchange>(endpoint, arrival);
    charge = exchange->heap().try_charge(Call::kFirstChargeBytes);
  }
  if (!charge) {
    counters.refused.add();
    co_return;
  }

  const Endpoint::CallInFlight in_flight(endpoint);
  const Recycled<Call> call;
  call->begin(std::move(exchange));
  call->hold(std::move(charge));
  call->message = {message};
  bool has_reply = true;
  if (is_for_another_program(*port, message)) {
    replace_reply(*call, Status::kProgramUnavailable);
  } else {
    has_reply = co_await endpoint.serve(*call);
  }
  if (has_reply) send_reply(*port, arrival, *call);
}

}  // namespace rpc::udp
