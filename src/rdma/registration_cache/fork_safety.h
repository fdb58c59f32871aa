// Keeps cached pages in forked children, where ibv_fork_init would leave them out.
//
// libibverbs then marks registered pages MADV_DONTFORK until they are deregistered. For a cached
// entry that is after the program has freed them, so a child's heap would have holes. Dropping
// entries at the fork is not enough: the mark follows pages that realloc moves, and stays there.
//
// The mark guarded the parent's pinned pages against copy-on-write. Since Linux 5.12 fork copies
// them for the child instead, and nothing is cached before 5.13. So the mark is taken off.
#pragma once

#include <atomic>
#include <cstdint>

#include "rdma/registration_cache/address_range.h"

namespace rdmapool::cache {

// Threads: any.
class ForkSafety {
 public:
  // Whether libibverbs marks pages. Ask only when about to pin some: the process's first such
  // registration fixes the answer, and asking may do so too.
  bool enabled() noexcept;

 private:
  enum class State : uint8_t { kUnknown, kDisabled, kEnabled };

  std::atomic<State> state_ = State::kUnknown;
};

// Lives around one ibv_reg_mr, and unmarks the pages at its end. A fork on another thread waits for
// that, so the holder must wait for nothing but the device.
class UnmarkPages {
 public:
  explicit UnmarkPages(AddressRange pages) noexcept;
  UnmarkPages(const UnmarkPages&) = delete;
  UnmarkPages& operator=(const UnmarkPages&) = delete;
  ~UnmarkPages();

 private:
  const AddressRange pages_;
};

}  // namespace rdmapool::cache
