#include "rpc/rdma/completion_poller.h"

#include <array>

namespace rpc::rdma {
namespace {

constexpr size_t kCompletionsPerPoll = 32;

}  // namespace

CompletionPoller::CompletionPoller(std::unique_ptr<CompletionSource> source, uint32_t entries,
                                   io::Duration busy_poll)
    : source_(std::move(source)),
      entries_(entries),
      busy_poll_(busy_poll),
      poll_job_([this] { poll_then_arm(); }) {}

void CompletionPoller::add(uint32_t queue_pair, Receiver& receiver) {
  // The device has used the number again, and its last owner has yet to hear that it is released.
  if (receivers_.contains(queue_pair)) drain();
  if (receivers_.empty()) {
    source_->watch(*this);
    loop_.defer(poll_job_);
  }
  receivers_[queue_pair] = &receiver;
  if (has_failed_) receiver.on_queue_failed("its completion queue failed");
}

void CompletionPoller::remove(uint32_t queue_pair, const Receiver& receiver) {
  const auto found = receivers_.find(queue_pair);
  if (found == receivers_.end() || found->second != &receiver) return;
  receivers_.erase(found);
  if (!receivers_.empty()) return;
  source_->stop_watching();
  poll_job_.unlink();
}

// Other connections may keep the queue from ever being empty.
void CompletionPoller::drain() {
  for (uint32_t taken = 0, count = 1; count > 0 && taken < entries_; taken += count) {
    count = poll_once();
  }
}

void CompletionPoller::on_notified() {
  is_armed_ = false;
  poll_once();
  loop_.defer(poll_job_);
}

void CompletionPoller::on_failed(std::string_view reason) {
  if (std::exchange(has_failed_, true)) return;
  source_->stop_watching();
  for (const auto& [queue_pair, receiver] : receivers_) receiver->on_queue_failed(reason);
}

void CompletionPoller::poll_then_arm() {
  if (poll_once() > 0 || keeps_polling()) return loop_.defer(poll_job_);
  if (has_failed_ || std::exchange(is_armed_, true)) return;
  if (!source_->arm()) return on_failed("its completion queue cannot be armed");
  // One that came just before arming gives no event.
  if (poll_once() > 0) loop_.defer(poll_job_);
}

bool CompletionPoller::keeps_polling() {
  if (busy_poll_ == io::Duration::zero() || has_failed_) return false;
  const auto now = io::Clock::now();
  if (!idle_since_) idle_since_ = now;
  return now - *idle_since_ < busy_poll_;
}

uint32_t CompletionPoller::poll_once() {
  if (has_failed_) return 0;
  std::array<ibv_wc, kCompletionsPerPoll> found;
  const int count = source_->poll(found);
  if (count < 0) on_failed("its completion queue failed");
  if (count <= 0) return 0;
  idle_since_.reset();
  for (const ibv_wc& completion : std::span(found).first(count)) {
    const auto receiver = receivers_.find(completion.qp_num);
    if (receiver != receivers_.end()) receiver->second->on_completion(completion);
  }
  return static_cast<uint32_t>(count);
}

}  // namespace rpc::rdma
