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
  Delivery delivery{id, route, std::move(waited)};
  LockArguments& message = delivery.message;
  message.operation = Operation::kGranted;
  message.lock.caller_name = own_name();
  message.cookie.resize(kGrantCookieBytes);
  randombytes_buf(message.cookie.data(), message.cookie.size());
  deliveries_[message.cookie] = &delivery;
  changed_.notify_all();  // Those whose offers have ended leave the queue, which bounds it.

  io::Duration pause = kFirstGrantPause;
  while (is_due(delivery)) {
    const auto attempted = co_await attempt_in_turn(delivery);
    if (!is_due(delivery)) break;
    if (!attempted) {
      failures_.add();
      io::log(io::LogLevel::kWarning,
              "cannot tell {} that it has the lock that it waits for, so it learns that late: {}; "
              "its portmapper and lock manager must be reachable over TCP",
              route.peer.host_text(), attempted.error().message());
    }
    co_await delivery.pause.wait(pause);
    pause = std::min(pause * 2, kLongestGrantPause);
  }
  deliveries_.erase(message.cookie);
  changed_.notify_all();
}

bool Granter::is_due(const Delivery& delivery) const {
  return !interrupter_.is_interrupted() && table_.is_offered(delivery.id);
}

bool Granter::is_busy(const io::Host& client) const {
  const auto found = attempts_.find(client);
  return found != attempts_.end() && found->second == kMaxAttemptsPerClient;
}

io::Task<io::Result<void>> Granter::attempt_in_turn(Delivery& delivery) {
  const io::Host host = delivery.route.peer.host();
  while (is_due(delivery) && is_busy(host)) co_await changed_.wait();
  if (!is_due(delivery)) co_return io::Result<void>();
  ++attempts_[host];
  auto attempted = co_await attempt(delivery);
  if (--attempts_[host] == 0) attempts_.erase(host);
  changed_.notify_all();
  co_return attempted;
}

io::Task<io::Result<void>> Granter::attempt(Delivery& delivery) {
  const auto client = co_await connect_back(delivery.route, portmap_port_, &interrupter_);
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
  // A client also denies a repeat of a grant that it took, if only its answer was lost.
  if (status == LockStatus::kGranted || delivery.times_sent > 1) {
    if (table_.is_offered(delivery.id)) accepted_.add();
    table_.confirm(delivery.id);
  } else {
    table_.decline(delivery.id);
  }
  delivery.pause.notify();
  on_settled_();
}

io::Task<> Granter::stop() {
  interrupter_.interrupt();
  for (const auto& [cookie, delivery] : deliveries_) delivery->pause.notify();
  while (!deliveries_.empty()) co_await changed_.wait();
}

}  // namespace nfs::v3::nlm
