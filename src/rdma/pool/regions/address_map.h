// From an address to its region, and to the buffer that starts there, in two loads.
//
// One map serves every pool in the process. Its leaves are sparse, and are never unmapped.
// Threads: lookups take no lock. A mark is its buffer's holder's to change; a fragment is added
// under its pool's lock, and a region by the thread that has that pool's devices.
#pragma once

#include <atomic>
#include <span>

#include "rdma/pool/regions/region.h"

namespace rdmapool::detail {

class AddressMap {
 public:
  // False if there is no memory for the map.
  static bool add(Region& region) noexcept;
  static void remove(const Region& region) noexcept;

  // Whether the map reaches these addresses.
  static bool can_hold(std::span<const std::byte> memory) noexcept {
    const auto start = reinterpret_cast<uintptr_t>(memory.data());
    constexpr uintptr_t kEnd = uintptr_t{1} << kAddressBits;
    return start < kEnd && memory.size() <= kEnd - start;
  }

  static Region* region_at(const void* address) noexcept {
    const Leaf* leaf = leaf_of(address);
    if (leaf == nullptr) return nullptr;
    return leaf->regions[offset_in_leaf(address) / kPageBytes].load(std::memory_order_acquire);
  }

  // A lent fragment is found by its block.
  static void add(Fragment* fragment) noexcept { start_entry(fragment->data) = fragment; }
  static Fragment* fragment_of(Block block) noexcept { return start_entry(block.data); }

  // A buffer that the program holds by its address is marked, so that a wrong free is noticed.
  static void hold_by_address(Block block) noexcept {
    const auto mark = static_cast<Mark>(block.origin.size_class() + 1);
    mark_entry(*known_leaf(block.data), block.data).store(mark, std::memory_order_relaxed);
  }

  // Undoes that. False, with nothing changed, unless `address` is marked and `accept(region)`.
  template <class Predicate>
  static bool let_go(void* address, Predicate accept, Block& block) noexcept {
    Leaf* leaf = leaf_of(address);
    if (leaf == nullptr || padding(address, kGranuleBytes) != 0) return false;
    std::atomic<Mark>& entry = mark_entry(*leaf, address);
    const Mark mark = entry.load(std::memory_order_relaxed);
    const Region* region =
        leaf->regions[offset_in_leaf(address) / kPageBytes].load(std::memory_order_acquire);
    if (mark == 0 || !accept(*region)) return false;
    entry.store(0, std::memory_order_relaxed);
    block = {static_cast<std::byte*>(address), Origin(region, mark - 1)};
    return true;
  }

 private:
  using Mark = uint8_t;  // 0, or the size class plus 1.

  static constexpr size_t kAddressBits = 48;  // mmap gives no more unless asked.
  static constexpr size_t kLeafBits = 28;
  static constexpr size_t kLeaves = size_t{1} << (kAddressBits - kLeafBits);
  static constexpr size_t kLeafSpanBytes = size_t{1} << kLeafBits;
  static constexpr size_t kLeafPages = kLeafSpanBytes / kPageBytes;
  static constexpr size_t kLeafGranules = kLeafSpanBytes / kGranuleBytes;

  struct Leaf {
    std::atomic<Region*> regions[kLeafPages];
    std::atomic<Mark> marks[kLeafGranules];
    // Large buffers start on pages, so they leave the larger of these two untouched.
    Fragment* page_starts[kLeafPages];
    Fragment* other_starts[kLeafGranules];
  };

  static size_t leaf_index(const void* address) noexcept {
    return reinterpret_cast<uintptr_t>(address) >> kLeafBits;
  }
  static size_t offset_in_leaf(const void* address) noexcept {
    return reinterpret_cast<uintptr_t>(address) % kLeafSpanBytes;
  }
  static Leaf* known_leaf(const void* address) noexcept {
    return std::atomic_ref(leaves_[leaf_index(address)]).load(std::memory_order_acquire);
  }
  static Leaf* leaf_of(const void* address) noexcept {
    return leaf_index(address) < kLeaves ? known_leaf(address) : nullptr;
  }
  static std::atomic<Mark>& mark_entry(Leaf& leaf, const void* address) noexcept {
    return leaf.marks[offset_in_leaf(address) / kGranuleBytes];
  }
  static Fragment*& start_entry(const void* address) noexcept {
    Leaf* leaf = known_leaf(address);
    const size_t offset = offset_in_leaf(address);
    return offset % kPageBytes == 0 ? leaf->page_starts[offset / kPageBytes]
                                    : leaf->other_starts[offset / kGranuleBytes];
  }

  static bool make_leaf(size_t index) noexcept;
  static void clear_inherited_marks(std::span<std::byte> memory) noexcept;
  static void set_region(std::span<std::byte> memory, Region* region) noexcept;

  // Plain pointers, used through atomic_ref, so that no constructor touches them at start-up.
  static Leaf* leaves_[kLeaves];
};

}  // namespace rdmapool::detail
