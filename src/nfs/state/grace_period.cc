#include "nfs/state/grace_period.h"

#include "io/log.h"

namespace nfs::state {

GracePeriod::GracePeriod(io::Duration length, io::Duration overtime, std::function<void()> on_end)
    : length_(length),
      overtime_(overtime),
      on_end_(std::move(on_end)),
      follow_([this] { follow_on_loop(); }),
      timer_([this] { follow_on_loop(); }) {}

GracePeriod::~GracePeriod() { loop_.retract(follow_); }

void GracePeriod::expect(std::string client, io::Duration at_least) {
  const std::lock_guard guard(mutex_);
  if (expected_.emplace(std::move(client), at_least).second) needs_.insert(at_least);
  active_ = true;
}

void GracePeriod::forget(const std::string& client) {
  const std::lock_guard guard(mutex_);
  if (const auto entry = expected_.extract(client)) needs_.erase(needs_.find(entry.mapped()));
  if (deadline_) {
    // Not into the past, which would cut the overtime of the reclaims that are running.
    deadline_ = std::min(*deadline_, std::max(needed_until(), io::Clock::now()));
    loop_.post(follow_);
  }
  end_if_due();
}

bool GracePeriod::is_expected(const std::string& client) const {
  const std::lock_guard guard(mutex_);
  return expected_.contains(client);
}

std::optional<GracePeriod::Reclaim> GracePeriod::admit_reclaim(const std::string& client) {
  const std::lock_guard guard(mutex_);
  if (!expected_.contains(client)) return std::nullopt;
  if (deadline_ && io::Clock::now() >= *deadline_) return std::nullopt;
  ++reclaims_;
  return Reclaim(*this);
}

void GracePeriod::finish_reclaim() {
  const std::lock_guard guard(mutex_);
  --reclaims_;
  end_if_due();
}

void GracePeriod::start_clock_soon() {
  const std::lock_guard guard(mutex_);
  if (!active_ || deadline_) return;
  started_ = last_told_ = io::Clock::now();
  deadline_ = needed_until();
  loop_.post(follow_);
}

io::Duration GracePeriod::allow_full_length() {
  const std::lock_guard guard(mutex_);
  if (!active_) return io::Duration::zero();
  const auto now = io::Clock::now();
  if (!deadline_) started_ = now;
  last_told_ = now;
  deadline_ = needed_until();
  loop_.post(follow_);
  return *deadline_ - now;
}

void GracePeriod::stop_clock() {
  const std::lock_guard guard(mutex_);
  stopped_ = true;
}

// With the mutex held.
io::Clock::time_point GracePeriod::needed_until() const {
  const io::Duration longest_need = needs_.empty() ? io::Duration::zero() : *needs_.rbegin();
  return std::max(started_ + longest_need, last_told_ + length_);
}

// With the mutex held.
void GracePeriod::end_if_due() {
  if (!active_ || stopped_) return;
  const auto now = io::Clock::now();
  if (reclaims_ == 0) {
    if (!expected_.empty() && (!deadline_ || now < *deadline_)) return;
  } else {
    if (!deadline_ || now < *deadline_ + overtime_) return;
    io::log(io::LogLevel::kWarning,
            "the grace period ends without {} reclaim(s) that are stuck; look for a file system or "
            "an rpc.statd that does not answer",
            reclaims_);
  }
  active_ = false;
  expected_.clear();
  needs_.clear();
  deadline_.reset();
  end_is_untold_ = true;
  loop_.post(follow_);
}

void GracePeriod::follow_on_loop() {
  std::unique_lock guard(mutex_);
  const auto now = io::Clock::now();  // Before end_if_due() looks, so that no deadline is skipped.
  end_if_due();
  if (deadline_ && !stopped_) {
    timer_.start(*deadline_ - now + (now < *deadline_ ? io::Duration::zero() : overtime_));
  } else {
    timer_.stop();
  }
  const bool has_ended = std::exchange(end_is_untold_, false);
  guard.unlock();
  if (has_ended) on_end_();
}

}  // namespace nfs::state
