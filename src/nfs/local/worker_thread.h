// Tells a worker's thread, which must neither block nor change its user, from a blocking one.
#pragma once

namespace nfs::local {
namespace detail {
inline constinit thread_local bool is_worker_thread = false;
}

inline void become_worker_thread() { detail::is_worker_thread = true; }
inline bool on_worker_thread() { return detail::is_worker_thread; }

}  // namespace nfs::local
