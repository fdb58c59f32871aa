// How much of the server a file system, an export and a client may tie up while they wait for a
// disk.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace nfs::local {

// Calls, each of which has a thread or an io_uring entry, and the pool memory that they hold.
struct DiskLoad {
  size_t calls = 0;
  size_t bytes = 0;

  void operator+=(const DiskLoad& more) { *this = {calls + more.calls, bytes + more.bytes}; }
  // Stops at zero.
  DiskLoad operator-(const DiskLoad& less) const {
    return {calls - std::min(calls, less.calls), bytes - std::min(bytes, less.bytes)};
  }
  DiskLoad part(size_t numerator, size_t denominator) const {
    return {calls * numerator / denominator, bytes / denominator * numerator};
  }

  // Whether a call that holds `more_bytes` may join. However small the share, one call fits.
  bool has_room_in(const DiskLoad& share, size_t more_bytes) const {
    if (calls == 0) return true;
    return calls < share.calls &&
           (bytes == 0 || more_bytes == 0 || bytes + more_bytes <= share.bytes);
  }
};

// A load that any thread changes in one step.
class AtomicDiskLoad {
 public:
  void add(const DiskLoad& load) { packed_ += pack(load); }
  void subtract(const DiskLoad& load) { packed_ -= pack(load); }
  DiskLoad get() const {
    const uint64_t packed = packed_.load();
    return {static_cast<size_t>(packed >> kByteBits),
            static_cast<size_t>(packed & ((uint64_t{1} << kByteBits) - 1))};
  }

 private:
  static constexpr unsigned kByteBits = 44;

  static uint64_t pack(const DiskLoad& load) {
    return (uint64_t{load.calls} << kByteBits) + load.bytes;
  }

  std::atomic<uint64_t> packed_ = 0;
};

// What there is to share out.
struct DiskBudget {
  static constexpr size_t kCalls = 168;
  static constexpr size_t kMostClientCalls = 64;

  size_t pool_bytes = size_t{1} << 30;       // For all calls.
  size_t client_bytes = pool_bytes / 4 * 3;  // For one address's.
  size_t client_calls = kMostClientCalls;    // That a connection can have in flight.
};

// Each share is a part of what the others have left, so several that are stuck still leave some.
struct DiskShares {
  DiskShares(const DiskBudget& budget, const DiskLoad& on_other_file_systems) {
    const DiskLoad left = DiskLoad{DiskBudget::kCalls, budget.pool_bytes} - on_other_file_systems;
    file_system = {left.calls / 3, left.bytes / 2};
    one_export = file_system.part(3, 4);
    whole_client = {budget.client_calls, budget.client_bytes};
  }

  // In one export.
  DiskLoad of_client(const DiskLoad& its_load_elsewhere) const {
    const DiskLoad half = file_system.part(1, 2);
    const DiskLoad own_half = (whole_client - its_load_elsewhere).part(1, 2);
    return {std::min(half.calls, own_half.calls), std::min(half.bytes, own_half.bytes)};
  }

  DiskLoad file_system;
  DiskLoad one_export;
  DiskLoad whole_client;
};

}  // namespace nfs::local
