#include "nfs/local/files/write_verifier.h"

#include <sodium.h>

#include "io/log.h"

namespace nfs::local {

WriteVerifierSource::WriteVerifierSource() {
  uint64_t value = 0;
  randombytes_buf(&value, sizeof value);
  value_ = value;
}

void WriteVerifierSource::note_failed_sync(int code) {
  ++value_;
  io::log(io::LogLevel::kError,
          "cannot write to stable storage: {}; clients will send their unsynced writes again",
          io::describe_errno(code));
}

}  // namespace nfs::local
