// Errors that must be made without allocating.
#pragma once

#include <rdmapool/result.h>

#include <cerrno>

namespace rdmapool::detail {

inline Error no_bookkeeping_memory() noexcept {
  return Error::fixed(ENOMEM,
                      "the process has no memory left for the pool's own records; lower max_size, "
                      "or give the process more memory");
}

inline Error pool_is_full() noexcept {
  return Error::fixed(ENOMEM,
                      "the pool is at max_size; free buffers, wait for one, or raise max_size "
                      "(auto follows RLIMIT_MEMLOCK: see ulimit -l)");
}

inline Error larger_than_pool() noexcept {
  return Error::fixed(ENOMEM,
                      "the buffer needs a region larger than max_size; ask for less, or raise "
                      "max_size (auto follows RLIMIT_MEMLOCK: see ulimit -l)");
}

}  // namespace rdmapool::detail
