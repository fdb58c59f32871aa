#include "nfs/state/grace_period.h"

namespace nfs::state {

GracePeriod::GracePeriod(io::Duration length, std::function<void()> on_end)
    : length_(length), on_end_(std::move(on_end)), timer_([this] { end(); }) {}

void GracePeriod::expect(std::string client) {
  expected_.insert(std::move(client));
  active_ = true;
}

bool GracePeriod::start_clock() {
  if (!active_ || timer_.running()) return false;
  timer_.start(length_);
  return true;
}

void GracePeriod::end() {
  active_ = false;
  expected_.clear();
  on_end_();
}

}  // namespace nfs::state
