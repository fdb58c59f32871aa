// Watches the workers for one interval at a time, for `top`.
#pragma once

#include "server/run/workers.h"
#include "server/stats/sample.h"

namespace server::run {

// The workers keep their finer counts only while a sample is being taken.
//
// Threads: only the loop that made it.
// Ownership: what it is given must outlive it. After stop(), let every take() end.
class Sampler {
 public:
  // Each costs every call a little more.
  static constexpr size_t kMaxWatchers = 8;

  using TakeSnapshot = std::function<stats::Snapshot()>;

  Sampler(const Workers& workers, const Services& services, TakeSnapshot take_snapshot)
      : workers_(workers), services_(services), take_snapshot_(std::move(take_snapshot)) {}

  // The answer to a SampleRequest's text, in JSON.
  io::Task<std::string> answer(std::string_view request);
  // Cuts short the intervals that have begun.
  void stop();

 private:
  io::Task<std::string> take(stats::SampleRequest request);

  const Workers& workers_;
  const Services& services_;
  const TakeSnapshot take_snapshot_;
  size_t watchers_ = 0;
  bool is_stopped_ = false;
  io::Condition stopped_;
  io::BlockingPool thread_{1};  // For sorting, and finding paths.
};

}  // namespace server::run
