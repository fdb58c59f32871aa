#include "rdma/registration_cache/merging.h"

namespace rdmapool::cache {
namespace {

// A merge may register this much beyond the request for each byte of overlap that it removes. Only
// requests add overlap, so the total work stays in proportion to them, however the windows slide.
constexpr size_t kExtraBytesPerSavedByte = 2;
// Bounds the search, along a chain of entries that overlap too little to be worth merging.
constexpr int kMaxWidenings = 8;

template <class Visit>
void for_each_mergeable(const EntryTable& table, AddressRange range, Access access,
                        const Visit& visit) {
  constexpr Access kRemote = Access::kRemoteRead | Access::kRemoteWrite | Access::kRemoteAtomic |
                             Access::kMemoryWindowBind;
  if ((access & kRemote) != Access::kNone) return;
  table.for_each_overlapping(range, [&](Entry& entry) {
    if (entry.access == access && entry.count.is_open() &&
        entry.range.shared_bytes(range) > page_bytes()) {
      visit(entry);
    }
  });
}

struct Neighbours {
  size_t inside_bytes = 0;
  std::optional<AddressRange> next_wider;  // The least that takes in one more of them.
};

Neighbours neighbours_of(const EntryTable& table, AddressRange range, Access access) {
  Neighbours found;
  for_each_mergeable(table, range, access, [&](const Entry& entry) {
    const AddressRange wider = range.hull(entry.range);
    if (range.contains(entry.range)) {
      found.inside_bytes += entry.range.bytes();
    } else if (!found.next_wider || wider.bytes() < found.next_wider->bytes()) {
      found.next_wider = wider;
    }
  });
  return found;
}

}  // namespace

AddressRange MergePlanner::plan(const EntryTable& table, AddressRange wanted,
                                Access access) noexcept {
  limit_bytes_ += std::min(wanted.bytes(), max_bytes_ - limit_bytes_);
  AddressRange best = wanted;
  Neighbours neighbours = neighbours_of(table, wanted, access);
  for (int step = 0; step < kMaxWidenings && neighbours.next_wider; ++step) {
    const AddressRange range = *neighbours.next_wider;
    if (range.whole_pages().bytes() > limit_bytes_) break;
    neighbours = neighbours_of(table, range, access);
    const size_t extra_bytes = range.bytes() - wanted.bytes();
    const size_t saved_bytes = neighbours.inside_bytes - extra_bytes;
    if (extra_bytes <= kExtraBytesPerSavedByte * saved_bytes) best = range;
  }
  return best;
}

LinkedQueue<Entry> replaced_by(const EntryTable& table, const Entry& wider) noexcept {
  LinkedQueue<Entry> replaced;
  for_each_mergeable(table, wider.range, wider.access, [&](Entry& entry) {
    if (wider.range.contains(entry.range)) replaced.push(entry);
  });
  return replaced;
}

}  // namespace rdmapool::cache
