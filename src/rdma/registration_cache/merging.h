// Which overlapping entries one new registration replaces.
//
// Entries with remote rights are never merged: a key that was sent to one peer would open what was
// offered to another. That includes the right to bind windows, because Soft-RoCE holds a window's
// key only to the bounds of its registration. Nor are entries merged whose access differs, or that
// share no more than a page, as unrelated neighbours on the heap do.
#pragma once

#include "rdma/registration_cache/entry_table.h"

namespace rdmapool::cache {

// Threads: the holder of the cache's lock.
class MergePlanner {
 public:
  explicit MergePlanner(size_t max_bytes) : max_bytes_(max_bytes), limit_bytes_(max_bytes) {}

  // What to register for a miss: `wanted`, or a wider range that replaces some entries.
  AddressRange plan(const EntryTable& table, AddressRange wanted, Access access) noexcept;

  // Plans keep to half that size, and later misses earn the rest back. So refused attempts cost no
  // more than a multiple of what was asked for, and smaller merges go on.
  void note_refusal(AddressRange planned) noexcept { limit_bytes_ = planned.bytes() / 2; }

 private:
  const size_t max_bytes_;
  size_t limit_bytes_;
};

// The entries that `wider` makes redundant. It must not be open yet.
LinkedQueue<Entry> replaced_by(const EntryTable& table, const Entry& wider) noexcept;

}  // namespace rdmapool::cache
