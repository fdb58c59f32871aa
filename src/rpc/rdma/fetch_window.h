// Limits the bytes that one connection reads from its client at a time.
#pragma once

#include <optional>

#include "io/list.h"
#include "io/task.h"
#include "io/wakeup.h"

namespace rpc::rdma {

// A client that flushes its cache sends many large WRITEs at once. The link carries them one after
// another anyway, so only the first few need a buffer yet, and the later ones can use those again.
//
// Threads: only the connection's loop.
// Ownership: it must outlive its places.
class FetchWindow {
 public:
  // Enough for 400 Gbit/s over a round trip of 160 microseconds.
  static constexpr size_t kBytes = size_t{8} << 20;

  // One call's, from before it reserves its buffer until its data has come.
  class Place : public io::ListNode {
   public:
    Place(FetchWindow& window, size_t bytes) : window_(window), bytes_(bytes) {
      window_.waiting_.push_back(*this);
      window_.admit_waiting();
    }
    ~Place() {
      if (is_admitted()) window_.admitted_bytes_ -= bytes_;
      unlink();
      window_.admit_waiting();
    }

    bool is_admitted() const { return !linked(); }

    io::Task<> wait() {
      admission_.emplace();
      while (!is_admitted()) co_await admission_->wait();
    }

   private:
    friend class FetchWindow;

    FetchWindow& window_;
    const size_t bytes_;
    std::optional<io::Wakeup> admission_;
  };

 private:
  void admit_waiting() {
    while (!waiting_.empty() && admitted_bytes_ < kBytes) {
      Place& next = *waiting_.pop_front();
      admitted_bytes_ += next.bytes_;
      if (next.admission_) next.admission_->notify();
    }
  }

  io::List<Place> waiting_;
  size_t admitted_bytes_ = 0;
};

}  // namespace rpc::rdma
