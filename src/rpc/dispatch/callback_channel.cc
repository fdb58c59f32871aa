#include "rpc/dispatch/callback_channel.h"

#include <algorithm>

#include "rpc/dispatch/connection.h"
#include "rpc/wire/header.h"

namespace rpc {
namespace {

// A client may drop a callback, and that must not block the later ones for ever.
constexpr auto kCallbackPatience = std::chrono::seconds(30);
constexpr auto kCallbackRetryPause = std::chrono::milliseconds(100);

}  // namespace

CallbackChannel::CallbackChannel(Connection& connection)
    : max_unanswered_(connection.max_unanswered_callbacks()),
      connection_(connection.is_closed() ? nullptr : &connection) {
  if (connection_ != nullptr) retry_.emplace([this] { send_waiting(); });
}

io::Task<io::SysResult<CallbackChannel::Record>> CallbackChannel::call(Record message,
                                                                       CallbackOptions options) {
  io::Waiter<Answer> caller(mutex_);
  const auto queued = enqueue(std::move(message), options.sent, caller);
  if (!queued) co_return queued.error();
  if (&io::Loop::current() == &loop_) send_waiting();
  // A refusal is given at once, so that a flood of them cannot pile up waiting tasks.
  std::optional<Answer> answer = caller.take_answer();
  if (!answer) {
    co_await caller.wait(options.timeout);
    answer = caller.take_answer();
  }
  if (!answer) co_return io::Errno{ETIMEDOUT};
  if (answer->error != 0) co_return io::Errno{answer->error};
  co_return std::move(answer->reply);
}

io::SysResult<void> CallbackChannel::enqueue(Record message, io::Counter* sent,
                                             io::Waiter<Answer>& caller) {
  if (direction_of(message) != Direction::kCall) return io::Errno{EINVAL};
  if (message.size() > kMaxRecordBytes) return io::Errno{EMSGSIZE};
  const std::lock_guard lock(mutex_);
  if (connection_ == nullptr) return io::Errno{ENOTCONN};
  if (waiting_.size() >= kMaxWaiting) return io::Errno{ENOBUFS};
  Callback& callback = waiting_.emplace_back();
  callback.message = std::move(message);
  callback.sent = sent;
  callback.caller.push(caller);
  if (&io::Loop::current() != &loop_) loop_.post(send_job_);
  return {};
}

void CallbackChannel::on_reply(Bytes reply) {
  {
    const std::lock_guard lock(mutex_);
    const auto answered =
        std::find_if(unanswered_.begin(), unanswered_.end(), [reply](const Callback& callback) {
          return load_u32(callback.message.data()) == load_u32(reply.data());
        });
    if (answered == unanswered_.end()) return;
    answered->caller.answer_all(reply.size() > kMaxRecordBytes
                                    ? Answer{EMSGSIZE}
                                    : Answer{.reply = Record(reply.begin(), reply.end())});
    unanswered_.erase(answered);
  }
  send_waiting();
}

void CallbackChannel::on_closed() {
  const std::lock_guard lock(mutex_);
  connection_ = nullptr;
  loop_.retract(send_job_);
  retry_.reset();
  waiting_.splice(waiting_.end(), unanswered_);
  for (Callback& callback : waiting_) callback.caller.answer_all({ENOTCONN});
  waiting_.clear();
}

void CallbackChannel::send_waiting() {
  const std::lock_guard lock(mutex_);
  waiting_.remove_if([](const Callback& callback) { return callback.caller.empty(); });
  if (waiting_.empty()) return;
  if (unanswered_.size() == max_unanswered_) give_up_on_stale();
  while (!waiting_.empty() && unanswered_.size() < max_unanswered_) {
    Callback& next = waiting_.front();
    const auto sent = connection_->send_call(next.message);
    if (sent) {
      if (next.sent != nullptr) next.sent->add();
      next.given_up_at = io::Clock::now() + kCallbackPatience;
      unanswered_.splice(unanswered_.end(), waiting_, waiting_.begin());
    } else if (sent.error().code == ENOBUFS) {
      break;
    } else {
      next.caller.answer_all({sent.error().code});
      waiting_.pop_front();
    }
  }
  if (!waiting_.empty() && retry_) retry_->start(kCallbackRetryPause);
}

void CallbackChannel::give_up_on_stale() {
  while (!unanswered_.empty() && unanswered_.front().given_up_at < io::Clock::now()) {
    unanswered_.front().caller.answer_all({ETIMEDOUT});
    unanswered_.pop_front();
  }
}

}  // namespace rpc
