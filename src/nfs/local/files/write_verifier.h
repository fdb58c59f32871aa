// Tells clients when their unsynced writes may have been lost.
#pragma once

#include <atomic>

#include "nfs/fs/types.h"

namespace nfs::local {

// Random at each start. Thread-safe.
class WriteVerifierSource {
 public:
  WriteVerifierSource();

  fs::WriteVerifier current() const { return fs::WriteVerifier{value_.load()}; }
  // Makes every client send its uncommitted writes again.
  void note_failed_sync(int code);

 private:
  std::atomic<uint64_t> value_;
};

}  // namespace nfs::local
