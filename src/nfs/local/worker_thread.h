// Tells a worker's thread, which must neither block nor change its user, from a blocking one.
#pragma once

#include "nfs/fs/types.h"

namespace nfs::local {
namespace detail {
inline constinit thread_local bool is_worker_thread = false;
}

inline void become_worker_thread() { detail::is_worker_thread = true; }
inline bool on_worker_thread() { return detail::is_worker_thread; }

// Asks for a step to be run again on a blocking thread. It is none of fs::Failure's own values, and
// never leaves this folder.
inline constexpr fs::Failure kWouldBlock{UINT8_MAX};

}  // namespace nfs::local
