// Stands in for ibv_reg_mr, ibv_dereg_mr and ibv_is_fork_initialized in the program that links it.
// Nothing is pinned.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>
#include <functional>

namespace rdmapool::testing {

// Keys count up from 1, and a remote key is its local key plus kRemoteKeyOffset.
//
// Threads: any, with no lock, so that a forked child can use it. One exists at a time.
struct StubDevice {
  static constexpr uint32_t kRemoteKeyOffset = 1U << 30;

  StubDevice();
  StubDevice(const StubDevice&) = delete;
  StubDevice& operator=(const StubDevice&) = delete;
  ~StubDevice();

  // Not a valid pointer, so that any other use of it crashes.
  static ibv_pd* pd() { return reinterpret_cast<ibv_pd*>(alignof(ibv_pd)); }

  std::atomic<uint32_t> registrations = 0;
  std::atomic<size_t> live = 0;
  std::atomic<size_t> capacity = SIZE_MAX;  // Beyond it, ENOMEM.
  std::atomic<size_t> live_bytes = 0;
  std::atomic<size_t> capacity_bytes = SIZE_MAX;  // Likewise.
  std::atomic<size_t> attempted_bytes = 0;        // Of all calls, refused ones included.
  std::atomic<int> fail_with = 0;
  ibv_fork_status fork_status = IBV_FORK_DISABLED;
  std::function<void(const ibv_mr&)> on_register;
  std::function<void(const ibv_mr&)> on_deregister;
};

}  // namespace rdmapool::testing
