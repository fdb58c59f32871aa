// When a file's version can be trusted to move with its next change.
#pragma once

#include "io/time.h"
#include "nfs/proxy/read_cache/files.h"

namespace nfs::proxy {

// One instant, by both of this machine's clocks.
struct Moment {
  static Moment now();

  io::Clock::time_point steady;
  int64_t seconds_of_day = 0;
};

// What the upstream last said of one file.
struct Sighting {
  FileVersion version;
  io::Clock::time_point first_answered;
  io::Clock::time_point last_answered;
  int64_t last_asked_seconds = 0;
};

// A second change in one tick of the upstream's clock leaves the version as it is, and a write sets
// the time before it copies its data. So data is kept only from a READ that was sent well after the
// file's last change.
//
// Threads: one at a time.
class Settling {
 public:
  explicit Settling(io::Duration watch_time) : watch_time_(watch_time) {}

  bool is_settled(const Sighting& file, const Moment& asked) const;
  // A crash of the upstream could still take back its data, and leave its version.
  bool may_be_unwritten(const FileVersion& version, const Moment& asked) const;
  // The file has changed since `earlier`. True if this is the first sign that the upstream's times
  // make changes look older than they are; its times then count for nothing.
  bool notes_slow_clock(const Sighting& earlier, const FileVersion& version);

 private:
  const io::Duration watch_time_;
  bool trusts_clock_ = true;
};

}  // namespace nfs::proxy
