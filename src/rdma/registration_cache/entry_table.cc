#include "rdma/registration_cache/entry_table.h"

#include <new>

namespace rdmapool::cache {

Entry* EntryTable::hit_by_search(AddressRange range, Access access) noexcept {
  Entry* found =
      tree_.find_containing(range, [&](Entry& entry) { return entry.try_hit(range, access); });
  if (found != nullptr) hints_.add(range.begin, *found);
  return found;
}

void EntryTable::add_slab() {
  Slab& slab = *slabs_.emplace_back(std::make_unique<Slab>());
  for (size_t i = 0; i < Slab::kEntries; ++i) {
    slab.entries[i].watch = &slab.watches[i];
    slab.watches[i].cookie = reinterpret_cast<uintptr_t>(&slab.entries[i]);
    spare_.push(slab.entries[i]);
  }
}

Entry* EntryTable::allocate() noexcept try {
  if (spare_.empty()) add_slab();
  ++allocated_;
  return spare_.pop();
} catch (const std::bad_alloc&) {
  return nullptr;
}

void EntryTable::recycle(Entry& entry) noexcept {
  spare_.push(entry);
  --allocated_;
}

bool EntryTable::insert(Entry& entry) noexcept try {
  touch(entry);
  entry.place_in_order = order_.emplace(entry.last_used.load(), &entry).first;
  entry.state = Entry::State::kInTable;
  tree_.insert(entry);
  ++usage_.entries;
  usage_.bytes += entry.pinned_bytes();
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

void EntryTable::open(Entry& entry, uintptr_t start_address) noexcept {
  entry.count.open();
  ++openings_;
  hints_.add(start_address, entry);
}

void EntryTable::detach(Entry& entry) noexcept {
  if (entry.state == Entry::State::kInTable) {
    order_.erase(entry.place_in_order);
    tree_.erase(entry);
    --usage_.entries;
    usage_.bytes -= entry.pinned_bytes();
  }
  entry.state = Entry::State::kDetached;
}

// Hits leave `order_` alone, so that they need no lock. It catches up here: an entry that has been
// used since it was placed, or is in use, moves back. Only places from before the call
// are given up, so that hits on other threads cannot keep it going.
bool EntryTable::find_idle(Usage wanted, LinkedQueue<Entry>& found) noexcept {
  const uint64_t started = clock_.load();
  Usage sum;
  const auto enough = [&] { return sum.entries >= wanted.entries && sum.bytes >= wanted.bytes; };
  for (auto next = order_.begin(); next != order_.end() && !enough();) {
    const auto place = *next;
    const auto [placed_at, entry] = place;
    const bool idle = entry->count.leases() == 0;
    if (!idle) touch(*entry);
    const uint64_t last_used = entry->last_used.load();
    if (last_used > placed_at && placed_at <= started) {
      auto node = order_.extract(next);
      node.value().first = last_used;
      entry->place_in_order = order_.insert(std::move(node)).position;
      next = order_.upper_bound(place);
      continue;
    }
    if (idle) {
      found.push(*entry);
      ++sum.entries;
      sum.bytes += entry->pinned_bytes();
    }
    ++next;
  }
  return enough();
}

EntryTable::Totals EntryTable::totals() const noexcept {
  Totals totals;
  for (const auto& slab : slabs_) {
    for (const Entry& entry : slab->entries) {
      totals.hits += entry.count.takings();
      totals.leases += entry.count.leases();
    }
  }
  totals.hits -= openings_;
  return totals;
}

}  // namespace rdmapool::cache
