// Failures that say nothing about a file, and that may not happen again.
#pragma once

#include <chrono>
#include <thread>

#include "nfs/local/posix/errors.h"

namespace nfs::local {

// Never take one of these for "absent", "stale" or "denied".
inline bool is_transient(fs::Failure failure) {
  return failure == fs::Failure::kTryLater || failure == fs::Failure::kIo;
}

// For a call that has just failed to reach a file.
inline fs::Failure stale_unless_transient() {
  const fs::Failure failure = last_failure();
  return is_transient(failure) ? failure : fs::Failure::kStale;
}

// For a step that a client's retry cannot make up for, because something has changed already. It
// waits out a shortage for about 0.1 s, so it is not for a worker's thread, and then gives kIo.
template <class Step>
auto despite_shortage(const Step& step) -> decltype(step()) {
  for (std::chrono::milliseconds pause(1);; pause *= 2) {
    auto result = step();
    if (result || result.error() != fs::Failure::kTryLater) return result;
    if (pause > std::chrono::milliseconds(64)) return fs::Failure::kIo;
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace nfs::local
