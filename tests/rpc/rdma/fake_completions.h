// The fake fabric's completion queue. It fails the test if it could overrun.
#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <map>

#include "io/list.h"
#include "io/watchers.h"
#include "rpc/rdma/link.h"

namespace testing_rpc {

class FakeCompletions final : public rpc::rdma::CompletionSource, public io::ListNode {
 public:
  struct QueuePair {
    size_t sends = 0;
    const void* receive_queue = nullptr;
    size_t receives = 0;
  };

  FakeCompletions(uint32_t size, std::function<void()> on_destroyed)
      : entries(size), on_destroyed_(std::move(on_destroyed)) {}
  ~FakeCompletions() override {
    EXPECT_TRUE(queue_pairs_.empty()) << "a completion queue went before its queue pairs";
    on_destroyed_();
  }

  int poll(std::span<ibv_wc> into) override {
    EXPECT_FALSE(is_unsafe_to_poll) << "the provider would spin, or follow a freed pointer";
    ++polls;
    if (is_broken) return -1;
    const size_t count = std::min(into.size(), waiting_.size());
    std::copy_n(waiting_.begin(), count, into.begin());
    waiting_.erase(waiting_.begin(), waiting_.begin() + static_cast<ptrdiff_t>(count));
    return static_cast<int>(count);
  }

  bool arm() override { return is_armed = true; }

  void watch(Events& events) override {
    events_ = &events;
    notify();
  }

  void stop_watching() override {
    events_ = nullptr;
    notice_.stop();
  }

  void push(const ibv_wc& completion) {
    EXPECT_LT(waiting_.size(), entries) << "the completion queue overran";
    waiting_.push_back(completion);
    has_event_ = has_event_ || std::exchange(is_armed, false);
    notify();
  }

  void add(uint32_t number, const QueuePair& added) {
    queue_pairs_[number] = added;
    std::map<const void*, size_t> receives;
    size_t most = 0;
    for (const auto& [its_number, pair] : queue_pairs_) {
      most += pair.sends;
      receives[pair.receive_queue] = pair.receives;
    }
    for (const auto& [queue, depth] : receives) most += depth;
    EXPECT_LE(most, entries) << "the completion queue could overrun";
  }

  void remove(uint32_t number) { queue_pairs_.erase(number); }
  size_t queue_pair_count() const { return queue_pairs_.size(); }

  // Gives how many of them were receives.
  size_t discard_completions_of(uint32_t number) {
    size_t receives = 0;
    std::erase_if(waiting_, [&](const ibv_wc& one) {
      if (one.qp_num == number && (one.wr_id & rpc::rdma::kReceiveIdFlag) != 0) ++receives;
      return one.qp_num == number;
    });
    return receives;
  }

  void notify() {
    if (has_event_ && events_ != nullptr && !withholds_events && !notice_.running()) {
      notice_.start({});
    }
  }

  const uint32_t entries;
  bool is_armed = true;
  bool is_broken = false;
  bool is_unsafe_to_poll = false;
  bool withholds_events = false;  // Call notify() when it ends.
  size_t polls = 0;

 private:
  std::function<void()> on_destroyed_;
  std::map<uint32_t, QueuePair> queue_pairs_;
  std::deque<ibv_wc> waiting_;
  Events* events_ = nullptr;
  bool has_event_ = false;
  io::Timer notice_{[this] {
    has_event_ = false;
    events_->on_notified();
  }};
};

}  // namespace testing_rpc
