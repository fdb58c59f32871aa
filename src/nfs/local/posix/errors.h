// From errno to fs::Failure.
#pragma once

#include <cerrno>

#include "nfs/fs/types.h"

namespace nfs::local {

fs::Failure failure_of(int code);
inline fs::Failure last_failure() { return failure_of(errno); }
// For a call that returns a negative number and sets errno.
fs::Result<void> checked(long status);

}  // namespace nfs::local
