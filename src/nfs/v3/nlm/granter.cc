#include "nfs/v3/nlm/granter.h"

#include <sodium.h>

#include "io/log.h"

namespace nfs::v3::nlm {
namespace {

constexpr size_t kGrantCookieBytes = 8;
constexpr size_t kMaxAttemptsPerClient = 4;
constexpr io::Duration kFirstGrantPause = std::chrono::seconds(1);
constexpr io::Duration kLongestGrantPause = std::chrono::seconds(30);

}  // namespace

io::Detached Granter::deliver(state::WaitId id, Route route, LockArguments waited) {
  Delivery delivery;
  delivery.id = id;
  delivery.route = route;
  delivery.message = std::move(waited);
  LockArguments& message = delivery.message;
  message.operation = Operation::kGranted;
  message.lock.caller_name = own_name();
  message.cookie.resize(kGrantCookieBytes);
  randombytes_buf(message.cookie.data(), message.cookie.size());
  deliveries_[message.cookie] = &delivery;

  io::Duration pause = kFirstGrantPause;
  while (is_due(delivery)) {
    const auto attempted = co_await attempt_in_turn(delivery);
    if (!is_due(delivery)) break;
    if (!attempted) {
      failures_.add();
      io::log(io::LogLevel::kWarning,
              "cannot tell {} that it has the lock that it waits for, so it learns that late: {}; "
              "its portmapper and lock manager must be reachable over {}",
              route.peer.host_text(), attempted.error().message(),
              message.by_datagram ? "UDP" : "TCP");
    }
    co_await delivery.wakeup.wait(pause);
    pause = std::min(pause * 2, kLongestGrantPause);
  }
  deliveries_.erase(message.cookie);
  delivery_ended_.notify_all();
}

bool Granter::is_due(const Delivery& delivery) const {
  return !interrupter_.is_interrupted() && !delivery.is_settled &&
         locks_.table().is_offered(delivery.id);
}

// Those whose offers have ended leave the line, which bounds it. Looking for them only when it may
// have doubled keeps the cost of each arrival constant.
void Granter::join_line(Attempts& attempts, Delivery& delivery) {
  attempts.waiting.push_back(delivery);
  if (attempts.arrivals_until_pruning-- > 0) return;
  attempts.arrivals_until_pruning = 0;
  for (Delivery& waiting : attempts.waiting) {
    if (is_due(waiting)) {
      ++attempts.arrivals_until_pruning;
    } else {
      waiting.wakeup.notify();
    }
  }
}

void Granter::pass_turn_on(const io::Host& client) {
  Attempts& attempts = attempts_.at(client);
  if (Delivery* next = attempts.waiting.pop_front()) {
    next->has_turn = true;
    next->wakeup.notify();
  } else if (--attempts.running == 0) {
    attempts_.erase(client);
  }
}

io::Task<io::Result<void>> Granter::attempt_in_turn(Delivery& delivery) {
  const io::Host host = delivery.route.peer.host();
  Attempts& attempts = attempts_[host];
  delivery.has_turn = attempts.running < kMaxAttemptsPerClient;
  if (delivery.has_turn) {
    ++attempts.running;
  } else {
    join_line(attempts, delivery);
  }
  while (!delivery.has_turn && is_due(delivery)) co_await delivery.wakeup.wait();
  delivery.unlink();
  io::Result<void> attempted;
  if (delivery.has_turn && is_due(delivery)) attempted = co_await attempt(delivery);
  if (delivery.has_turn) pass_turn_on(host);
  co_return attempted;
}

io::Task<io::Result<void>> Granter::attempt(Delivery& delivery) {
  const auto client = co_await connect_back(delivery.route, delivery.message.by_datagram,
                                            portmap_port_, &interrupter_);
  if (!client) co_return client.error();
  if (!is_due(delivery)) co_return io::Result<void>();

  rpc::XdrWriter arguments;
  encode_request(arguments, delivery.message);
  ++delivery.times_sent;
  if (delivery.message.one_way) {
    auto sent = co_await (*client)->send(procedure_of(Operation::kGrantedMessage), arguments.xdr());
    co_return sent;
  }
  const auto results = co_await (*client)->call(procedure_of(Operation::kGranted), arguments.xdr());
  if (!results) co_return results.error();
  rpc::XdrReader in(*results);
  decode_cookie(in);
  const auto status = static_cast<LockStatus>(in.u32());
  if (!in.ok()) co_return io::Error::fixed(EBADMSG, "its reply is malformed");
  settle(delivery, status);
  co_return io::Result<void>();
}

void Granter::on_result(const io::Address& peer, const std::string& cookie, LockStatus status) {
  const auto found = deliveries_.find(cookie);
  if (found != deliveries_.end() && found->second->route.peer.host() == peer.host()) {
    settle(*found->second, status);
  }
}

void Granter::settle(Delivery& delivery, LockStatus status) {
  if (std::exchange(delivery.is_settled, true)) return;
  // A client also denies a repeat of a grant that it took, if only its answer was lost.
  if (status == LockStatus::kGranted || delivery.times_sent > 1) {
    if (locks_.table().is_offered(delivery.id)) accepted_.add();
    locks_.confirm(delivery.id);
  } else {
    locks_.decline(delivery.id);
  }
  delivery.wakeup.notify();
}

io::Task<> Granter::stop() {
  interrupter_.interrupt();
  for (const auto& [cookie, delivery] : deliveries_) delivery->wakeup.notify();
  while (!deliveries_.empty()) co_await delivery_ended_.wait();
}

}  // namespace nfs::v3::nlm
