// From an address to its region, and to the fragment that starts there, in two loads.
//
// One map serves every pool in the process. Its leaves are sparse, and are never unmapped.
// Threads: lookups take no lock. A region's entries are written under its pool's lock.
#pragma once

#include <rdmapool/detail/fast_path.h>

#include <atomic>
#include <span>

namespace rdmapool::detail {

class AddressMap {
 public:
  // False if there is no memory for the map.
  static bool add(std::span<std::byte> memory, RegionFront* region) noexcept;
  static void remove(std::span<std::byte> memory) noexcept;

  // A fragment is in the map while it is lent.
  static void add(Fragment* fragment) noexcept { set_start(fragment->data, fragment); }
  static void remove(const Fragment* fragment) noexcept { set_start(fragment->data, nullptr); }

  static RegionFront* region_at(const void* address) noexcept {
    const Leaf* leaf = leaf_of(address);
    if (leaf == nullptr) return nullptr;
    return leaf->regions[offset_in_leaf(address) / kPageBytes].load(std::memory_order_acquire);
  }

  static Fragment* fragment_starting_at(const void* address) noexcept {
    const Leaf* leaf = leaf_of(address);
    if (leaf == nullptr) return nullptr;
    Fragment* fragment = leaf->starts[start_index(address)].load(std::memory_order_acquire);
    return fragment != nullptr && fragment->data == address ? fragment : nullptr;
  }

 private:
  static constexpr size_t kAddressBits = 48;  // mmap gives no more unless asked.
  static constexpr size_t kLeafBits = 28;
  static constexpr size_t kLeaves = size_t{1} << (kAddressBits - kLeafBits);
  static constexpr size_t kLeafSpanBytes = size_t{1} << kLeafBits;
  static constexpr size_t kLeafPages = kLeafSpanBytes / kPageBytes;

  struct Leaf {
    std::atomic<RegionFront*> regions[kLeafPages];
    // One entry for each page, then one for each granule. Large buffers start on pages, so they
    // leave the second and larger part untouched.
    std::atomic<Fragment*> starts[kLeafPages + kLeafSpanBytes / kGranuleBytes];
  };

  static size_t leaf_index(const void* address) noexcept {
    return reinterpret_cast<uintptr_t>(address) >> kLeafBits;
  }
  static size_t offset_in_leaf(const void* address) noexcept {
    return reinterpret_cast<uintptr_t>(address) % kLeafSpanBytes;
  }
  static Leaf* leaf_of(const void* address) noexcept {
    const size_t index = leaf_index(address);
    return index < kLeaves ? leaves_[index].load(std::memory_order_acquire) : nullptr;
  }
  // With a mask, because a branch on a mix of sizes cannot be predicted.
  static size_t start_index(const void* address) noexcept {
    const size_t offset = offset_in_leaf(address);
    const size_t by_page = offset / kPageBytes;
    const size_t by_granule = kLeafPages + offset / kGranuleBytes;
    const size_t inside_page = -static_cast<size_t>(offset % kPageBytes != 0);
    return by_page ^ ((by_page ^ by_granule) & inside_page);
  }
  static void set_start(const void* address, Fragment* fragment) noexcept {
    leaf_of(address)->starts[start_index(address)].store(fragment, std::memory_order_release);
  }

  static bool make_leaf(size_t index) noexcept;
  static void set_region(std::span<std::byte> memory, RegionFront* region) noexcept;

  [[gnu::visibility("hidden")]] static std::atomic<Leaf*> leaves_[kLeaves];
};

}  // namespace rdmapool::detail
