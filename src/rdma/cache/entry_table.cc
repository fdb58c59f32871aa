#include "rdma/cache/entry_table.h"

#include <new>

namespace rdmapool::cache {

// The other flags change how a registration behaves, so they must match.
bool Entry::grants_more_than(Access wanted) const noexcept {
  constexpr Access kRights = Access::kLocalWrite | Access::kRemoteWrite | Access::kRemoteRead |
                             Access::kRemoteAtomic | Access::kMemoryWindowBind;
  return includes(access, wanted) && without(access, kRights) == without(wanted, kRights) &&
         validate(wanted).ok();
}

Entry* EntryTable::allocate() noexcept try {
  if (Entry* entry = spare_.pop()) return entry;
  if (storage_.size() * kHintsPerEntry >= hints_.size()) {
    hints_ = std::vector<Entry*>(hints_.size() * 2);
  }
  return &storage_.emplace_back();
} catch (const std::bad_alloc&) {
  return nullptr;
}

void EntryTable::insert(Entry& entry) noexcept {
  entry.state = Entry::State::kRegistering;
  tree_.insert(entry);
  ++usage_.entries;
  usage_.bytes += entry.pinned_bytes;
}

void EntryTable::detach(Entry& entry) noexcept {
  if (entry.in_table()) {
    if (entry.leases == 0) leave_idle(entry);
    tree_.erase(entry);
    --usage_.entries;
    usage_.bytes -= entry.pinned_bytes;
  }
  entry.state = Entry::State::kDetached;
}

}  // namespace rdmapool::cache
