#include "nfs/proxy/upstream_connection.h"

#include <algorithm>

#include "io/log.h"
#include "rpc/dispatch/endpoint.h"

namespace nfs::proxy {
namespace {

constexpr io::Duration kLongestTick = std::chrono::seconds(1);

}  // namespace

struct UpstreamConnection::Channel {
  Channel(Dialed dialed, io::Duration timeout, Counters& counters)
      : socket(std::move(dialed.socket)),
        local(io::local_address(socket->fd())),
        remote(dialed.address),
        reader(*socket, timeout, counters),
        writer(*socket, timeout) {}

  const std::unique_ptr<io::Socket> socket;
  const io::Address local;
  const io::Address remote;
  ReplyReader reader;
  rpc::tcp::RecordWriter writer;
};

// A call that has been sent, or is being sent. Awaiting it gives the outcome, or none if it is to
// be sent again.
struct UpstreamConnection::Exchange : io::ListNode {
  Exchange(rpc::Call& forwarded, ReplyShape reply_shape, const CallPlan& plan, io::Duration now)
      : call(forwarded),
        shape(reply_shape),
        is_for_reply_cache(plan.needs_reply_cache),
        may_be_resent(plan.may_be_resent),
        sent_at(now) {}

  bool await_ready() const { return outcome.has_value(); }
  void await_suspend(std::coroutine_handle<> task) { waiter = task; }
  std::optional<rpc::Status> await_resume() const { return outcome; }

  // May destroy this.
  void finish(rpc::Status status) {
    unlink();
    outcome = status;
    wake();
  }
  // Without an outcome, that sends it again, unless it is still being sent.
  void wake() {
    if (waiter) std::exchange(waiter, nullptr).resume();
  }

  rpc::Call& call;
  const ReplyShape shape;
  const bool is_for_reply_cache;
  const bool may_be_resent;
  const io::Duration sent_at;
  bool was_resent_unasked = false;
  std::optional<rpc::Status> outcome;
  std::coroutine_handle<> waiter;
};

UpstreamConnection::UpstreamConnection(Upstream& upstream, Counters& counters, Protocol protocol,
                                       rpc::Connection& client)
    : upstream_(upstream),
      counters_(counters),
      protocol_(protocol),
      client_(client.shared_from_this()),
      dialer_(upstream, counters, protocol, client.peer()),
      tick_interval_(
          std::min({kLongestTick, upstream.settings.timeouts.reply / 4,
                    upstream.settings.timeouts.drain / 4, upstream.settings.timeouts.resend})),
      ticker_([this] { tick(); }) {}

UpstreamConnection::~UpstreamConnection() = default;

io::Detached UpstreamConnection::run(std::function<void(UpstreamConnection&)> on_ended) {
  const auto self = shared_from_this();
  std::optional<Dialed> dialed = co_await dialer_.dial();
  if (!dialed && state_ == State::kConnecting) {
    status_unless_open_ = rpc::Status::kProgramUnavailable;
    end();
  }
  if (dialed && state_ == State::kConnecting) {
    channel_ =
        std::make_unique<Channel>(std::move(*dialed), upstream_.settings.timeouts.reply, counters_);
    upstream_.loops->add_own(channel_->local, channel_->remote);
    counters_.connects.add();
    counters_.connections.add();
    state_ = State::kOpen;
    state_changed_.notify_all();

    const io::Errno failure = co_await read_records();
    const bool is_garbage = failure.code == EBADMSG || failure.code == EMSGSIZE;
    lose(is_garbage ? "it sent something that is not RPC; check the address and port"
                    : io::describe_errno(failure.code));
    counters_.connections.subtract();
    upstream_.loops->remove_own(channel_->local, channel_->remote);
  }
  while (!unanswered_.empty()) unanswered_.front().finish(rpc::Status::kDisconnect);
  on_ended(*this);
}

io::Task<rpc::Status> UpstreamConnection::forward(rpc::Call& call, const rpc::Message& message,
                                                  const CallPlan& plan) {
  const auto self = shared_from_this();
  ++calls_;
  counters_.calls_in_flight.add();
  const rpc::Status status = co_await exchange(call, message, plan);
  counters_.calls_in_flight.subtract();
  // MOUNT is rare, and its connection has no state that is worth a port.
  if (--calls_ == 0 && protocol_ == Protocol::kMount) end();
  if (client_->is_closed() && !owes_reply_cache()) end();
  co_return status;
}

io::Task<rpc::Status> UpstreamConnection::exchange(rpc::Call& call, const rpc::Message& message,
                                                   CallPlan plan) {
  while (state_ == State::kConnecting) co_await state_changed_.wait();

  const ReplyNeeds needs = needs_of(plan, call.room, client_->transport());
  const bool expects_data =
      needs.buffer_bytes > 0 && state_ == State::kOpen && !call.has_pooled_arguments();
  if (expects_data && call.reply_memory().size() < needs.buffer_bytes) {
    const bool reserved = co_await call.reserve(needs.buffer_bytes);
    if (!reserved) co_return rpc::Status::kDisconnect;
  }
  if (state_ != State::kOpen || client_->is_closed()) co_return status_unless_open_;
  // It has been sent again over TCP. The upstream may have dropped the first copy, which gets the
  // answer to either.
  if (Exchange* const first = find(call.header.xid)) {
    if (call.header.flavor == rpc::AuthFlavor::kGss && call.header.procedure.version != 4) {
      // The first copy's sequence number is spent.
      [[maybe_unused]] const auto written = co_await channel_->writer.send(message);
    } else if (first->may_be_resent) {
      first->wake();
    }
    co_return rpc::Status::kNoReply;
  }

  Exchange sent(call, needs.shape, plan, busy_time_);
  unanswered_.push_back(sent);
  if (!ticker_.running()) ticker_.start(tick_interval_);
  if (expects_data) channel_->reader.expect_data();
  std::optional<rpc::Status> status;
  while (!status) {
    counters_.forwarded_calls.add();
    // A failure shuts the socket down, and the reading task then ends every exchange.
    [[maybe_unused]] const auto written = co_await channel_->writer.send(message);
    status = co_await sent;
  }
  if (expects_data) channel_->reader.stop_expecting_data();
  co_return *status;
}

io::Task<bool> UpstreamConnection::until_open() {
  while (state_ == State::kConnecting) co_await state_changed_.wait();
  co_return state_ == State::kOpen;
}

void UpstreamConnection::on_client_closed() {
  // An upstream that has lost power closes nothing, and its client may give up first.
  if (!unanswered_.empty()) upstream_.blocks.doubt_recent_files();
  if (!owes_reply_cache() || client_->endpoint().is_draining()) return end();
  drain_deadline_ = busy_time_ + upstream_.settings.timeouts.drain;
}

io::Task<io::Errno> UpstreamConnection::read_records() {
  while (state_ == State::kOpen) {
    const auto start = co_await channel_->reader.next();
    if (!start) co_return start.error();
    auto reading = start->direction == rpc::Direction::kReply ? read_reply(start->xid)
                                                              : read_callback(start->xid);
    const auto read = co_await reading;
    if (!read) co_return read.error();
  }
  co_return io::Errno{ESHUTDOWN};
}

io::Task<io::SysResult<void>> UpstreamConnection::read_reply(uint32_t xid) {
  Exchange* const sent = find(xid);
  if (sent == nullptr) {
    counters_.dropped_replies.add();
    const auto discarded = co_await channel_->reader.discard();
    co_return discarded;
  }
  const auto status = co_await channel_->reader.read_reply(sent->call, sent->shape);
  if (!status) co_return status.error();
  has_answered_ = true;
  if (*status == rpc::Status::kSuccess) {
    counters_.replies.add();
    if (client_->is_closed()) counters_.drained_replies.add();
  } else {
    counters_.dropped_replies.add();
    io::log(io::LogLevel::kWarning, "dropped a reply to {}: {}", client_->peer().text(),
            *status == rpc::Status::kDisconnect
                ? "it is unexpectedly large and the pool is full; raise max_size"
                : "it is too large to carry; mount with an rsize of at most 1 MiB");
  }
  sent->finish(*status);
  co_return io::SysResult<void>();
}

io::Task<io::SysResult<void>> UpstreamConnection::read_callback(uint32_t xid) {
  rpc::XdrWriter callback;
  const auto complete =
      co_await channel_->reader.read_whole(callback, rpc::CallbackChannel::kMaxRecordBytes);
  if (!complete) co_return complete.error();
  if (*complete && protocol_ == Protocol::kNfs) {
    relay_callback(callback.message().flatten());
  } else {
    send_callback_reply(refuse_callback(*client_, xid));
  }
  co_return io::SysResult<void>();
}

io::Detached UpstreamConnection::relay_callback(Record callback) {
  const auto self = shared_from_this();
  auto carrying = carry_callback(*client_, counters_, std::move(callback));
  std::optional<Record> answer = co_await carrying;
  if (answer && state_ == State::kOpen) send_callback_reply(std::move(*answer));
}

io::Detached UpstreamConnection::send_callback_reply(Record record) {
  if (unsent_callback_replies_ == 2 * rpc::CallbackChannel::kMaxWaiting) {
    lose("it sends callbacks and does not read the answers");
    co_return;
  }
  const auto self = shared_from_this();
  const rpc::Message message{record};
  ++unsent_callback_replies_;
  [[maybe_unused]] const auto written = co_await channel_->writer.send(message);
  --unsent_callback_replies_;
}

// Replies come mostly in order, so the search is short.
UpstreamConnection::Exchange* UpstreamConnection::find(uint32_t xid) {
  for (Exchange& sent : unanswered_) {
    if (sent.call.header.xid == xid) return &sent;
  }
  return nullptr;
}

bool UpstreamConnection::owes_reply_cache() {
  for (const Exchange& sent : unanswered_) {
    if (sent.is_for_reply_cache) return true;
  }
  return false;
}

// A client resends on a new connection, where the repeat waits in the reply cache for this answer.
// Only on this connection is the upstream sure to know the call again.
void UpstreamConnection::resend_for_absent_client() {
  for (Exchange& sent : unanswered_) {
    const bool is_overdue = busy_time_ - sent.sent_at > upstream_.settings.timeouts.resend;
    if (!is_overdue || !sent.is_for_reply_cache || !sent.may_be_resent) continue;
    if (!std::exchange(sent.was_resent_unasked, true)) sent.wake();
  }
}

void UpstreamConnection::tick() {
  if (unanswered_.empty()) return;
  busy_time_ += tick_interval_;
  ticker_.start(tick_interval_);
  const bool server_is_stopping = client_->is_closed() && client_->endpoint().is_draining();
  if (server_is_stopping) {
    end();
  } else if (busy_time_ > drain_deadline_ ||
             busy_time_ - unanswered_.front().sent_at > upstream_.settings.timeouts.reply) {
    has_answered_ = false;
    lose("it left a call unanswered for too long");
  } else if (client_->is_closed()) {
    resend_for_absent_client();
  }
}

void UpstreamConnection::lose(const std::string& reason) {
  if (state_ != State::kOpen) return;
  counters_.connections_lost.add();
  upstream_.blocks.doubt_recent_files();
  // Servers close idle connections as a matter of course.
  io::log(unanswered_.empty() ? io::LogLevel::kInfo : io::LogLevel::kWarning,
          "lost the connection to the upstream {} for {}: {}", channel_->remote.text(),
          client_->peer().text(), reason);
  if (!has_answered_) upstream_.addresses.pass_over(channel_->remote);
  end();
  if (protocol_ == Protocol::kNfs) client_->close("its upstream connection was lost");
}

void UpstreamConnection::end() {
  if (std::exchange(state_, State::kEnding) == State::kEnding) return;
  ticker_.stop();
  state_changed_.notify_all();
  if (channel_) {
    channel_->socket->shut_down();
  } else {
    dialer_.cancel();
  }
}

}  // namespace nfs::proxy
