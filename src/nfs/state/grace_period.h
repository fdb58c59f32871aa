// The time after a restart in which clients reclaim their state, and nobody gets any that is new.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "io/watchers.h"

namespace nfs::state {

// There is one for all protocols, since a new lock in one could take what is to be reclaimed in
// another. Clients are named as in LockOwner.
//
// It is active from the first expect(). It ends once its time is up or nobody is expected, and no
// admitted reclaim runs. When its time is up it admits no more, and waits for the admitted ones for
// `overtime` at most, since they may be stuck.
//
// Threads: any, and no call blocks. It is made and destroyed on a loop, where `on_end` is called.
// Ownership: it must outlive its Reclaims.
class GracePeriod {
 public:
  // Keeps the period active. One that has been held up should look at is_active() before it acts.
  class Reclaim {
   private:
    friend class GracePeriod;
    struct Finish {
      void operator()(GracePeriod* grace) const { grace->finish_reclaim(); }
    };

    explicit Reclaim(GracePeriod& grace) : grace_(&grace) {}

    std::unique_ptr<GracePeriod, Finish> grace_;
  };

  GracePeriod(io::Duration length, io::Duration overtime, std::function<void()> on_end);
  ~GracePeriod();

  // `client` had state before the restart, and needs `at_least` that long. Call it before the clock
  // starts. Without any such client there is no grace period.
  void expect(std::string client, io::Duration at_least = {});
  // It has nothing more to reclaim, so the period lasts only as long as the others need.
  void forget(const std::string& client);

  bool is_active() const { return active_.load(); }
  bool is_expected(const std::string& client) const;
  // None unless the client is expected and there is time left.
  std::optional<Reclaim> admit_reclaim(const std::string& client);

  // Once clients can reach the server. Only the first call counts.
  void start_clock_soon();
  // Likewise, but it leaves at least `length` from now, for clients that are only now told of the
  // restart. Gives the time that is left: none if the period is over.
  io::Duration allow_full_length();
  // As the server stops, so that those who have not reclaimed yet still may after the next start.
  void stop_clock();

 private:
  void finish_reclaim();
  io::Clock::time_point needed_until() const;
  void end_if_due();
  void follow_on_loop();

  const io::Duration length_;
  const io::Duration overtime_;
  const std::function<void()> on_end_;
  io::Loop& loop_ = io::Loop::current();
  io::Callback follow_;
  io::Timer timer_;

  mutable std::mutex mutex_;
  std::atomic<bool> active_ = false;
  std::map<std::string, io::Duration> expected_;
  std::multiset<io::Duration> needs_;  // The values of `expected_`.
  io::Clock::time_point started_;
  io::Clock::time_point last_told_;  // When clients were last promised the full length.
  std::optional<io::Clock::time_point> deadline_;
  size_t reclaims_ = 0;
  bool stopped_ = false;
  bool end_is_untold_ = false;
};

}  // namespace nfs::state
