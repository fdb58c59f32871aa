// One completion queue, and the connections that it serves.
#pragma once

#include <chrono>
#include <memory>
#include <unordered_map>

#include "io/loop.h"
#include "io/time.h"
#include "rpc/rdma/link.h"

namespace rpc::rdma {

// Hands each completion to the connection whose queue pair it names, in the order of the queue. So
// a connection waits only for what arrived before its own, and the loop's other work gets a turn
// after every few polls.
//
// While completions keep coming, and for `busy_poll` after the last, the queue stays unarmed and is
// polled between that other work. This saves an interrupt and a wake-up each time.
//
// Threads: one loop.
// Ownership: it must outlive the queue pairs that use it, and must not be destroyed by a receiver.
class CompletionPoller final : private CompletionSource::Events {
 public:
  class Receiver {
   public:
    virtual void on_completion(const ibv_wc& completion) = 0;
    virtual void on_queue_failed(std::string_view reason) = 0;

   protected:
    ~Receiver() = default;
  };

  // `source` is armed, and has room for `entries`.
  CompletionPoller(std::unique_ptr<CompletionSource> source, uint32_t entries,
                   io::Duration busy_poll);

  CompletionSource& source() const { return *source_; }
  bool has_failed() const { return has_failed_; }

  // Call it once the queue pair exists, and before it can complete anything.
  void add(uint32_t queue_pair, Receiver& receiver);
  // Anything that is left of this queue pair is dropped. With no receiver, the queue is not polled.
  void remove(uint32_t queue_pair, const Receiver& receiver);
  // Delivers every completion that was waiting when it was called.
  void drain();

 private:
  void on_notified() override;
  void on_failed(std::string_view reason) override;

  void poll_then_arm();
  bool keeps_polling();
  uint32_t poll_once();

  const std::unique_ptr<CompletionSource> source_;
  const uint32_t entries_;
  const io::Duration busy_poll_;
  io::Loop& loop_ = io::Loop::current();
  std::unordered_map<uint32_t, Receiver*> receivers_;
  io::Callback poll_job_;
  std::optional<io::Clock::time_point> idle_since_;
  bool is_armed_ = true;
  bool has_failed_ = false;
};

}  // namespace rpc::rdma
