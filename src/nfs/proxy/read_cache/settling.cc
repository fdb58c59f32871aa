#include "nfs/proxy/read_cache/settling.h"

#include <ctime>

namespace nfs::proxy {
namespace {

constexpr int64_t kSettledAgeSeconds = 60;
constexpr int64_t kToleratedLagSeconds = 30;
constexpr int64_t kWrittenBackAgeSeconds = 600;

}  // namespace

Moment Moment::now() { return {io::Clock::now(), std::time(nullptr)}; }

bool Settling::is_settled(const Sighting& file, const Moment& asked) const {
  const bool is_old = file.version.changed_seconds < asked.seconds_of_day - kSettledAgeSeconds;
  return (trusts_clock_ && is_old) || asked.steady - file.first_answered >= watch_time_;
}

bool Settling::may_be_unwritten(const FileVersion& version, const Moment& asked) const {
  return !trusts_clock_ || version.changed_seconds > asked.seconds_of_day - kWrittenBackAgeSeconds;
}

bool Settling::notes_slow_clock(const Sighting& earlier, const FileVersion& version) {
  if (version.changed_seconds >= earlier.last_asked_seconds - kToleratedLagSeconds) return false;
  return std::exchange(trusts_clock_, false);
}

}  // namespace nfs::proxy
