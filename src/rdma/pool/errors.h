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

inline Error partition_is_full() noexcept {
  return Error::fixed(ENOMEM,
                      "the partition has no room within its own max_size or regions; free its "
                      "buffers, wait for one, or give it more");
}

inline Error larger_than_partition() noexcept {
  return Error::fixed(ENOMEM,
                      "the buffer is larger than the partition's own max_size or regions allow; "
                      "ask for less, or give the partition more");
}

inline Error cannot_zero_dma_buf() noexcept {
  return Error::fixed(EINVAL, "the pool cannot zero a dma-buf; have the device clear the buffer");
}

inline Error no_such_partition() noexcept {
  return Error::fixed(EINVAL, "the pool has no such partition; use one from its add_partition");
}

inline Error pool_is_inherited() noexcept {
  return Error::fixed(ECHILD,
                      "the pool belongs to the process that forked this one; create a pool after "
                      "the fork");
}

}  // namespace rdmapool::detail
