#include "rdma/pool/address_map.h"

#include <sys/mman.h>

#include <algorithm>

#include "rdma/pool/mapping.h"

namespace rdmapool::detail {

constinit std::atomic<AddressMap::Leaf*> AddressMap::leaves_[kLeaves];

bool AddressMap::make_leaf(size_t index) noexcept {
  if (index >= kLeaves) return false;
  if (leaves_[index].load(std::memory_order_acquire) != nullptr) return true;
  auto* leaf = static_cast<Leaf*>(map_bookkeeping(sizeof(Leaf)));
  if (leaf == nullptr) return false;
  Leaf* none = nullptr;
  if (!leaves_[index].compare_exchange_strong(none, leaf)) munmap(leaf, sizeof(Leaf));
  return true;
}

void AddressMap::set_region(std::span<std::byte> memory, RegionFront* region) noexcept {
  for (size_t offset = 0; offset < memory.size(); offset += kPageBytes) {
    const std::byte* page = &memory[offset];
    leaf_of(page)->regions[offset_in_leaf(page) / kPageBytes].store(region,
                                                                    std::memory_order_release);
  }
}

bool AddressMap::add(std::span<std::byte> memory, RegionFront* region) noexcept {
  for (size_t index = leaf_index(memory.data()); index <= leaf_index(&memory.back()); ++index) {
    if (!make_leaf(index)) return false;
  }
  set_region(memory, region);
  return true;
}

void AddressMap::remove(std::span<std::byte> memory) noexcept {
  set_region(memory, nullptr);
  // The entries by granule are null again. Give back the pages that hold no other region's.
  const size_t page_bytes = system_page_bytes();
  while (!memory.empty()) {
    const size_t offset = offset_in_leaf(memory.data());
    const size_t bytes = std::min(memory.size(), kLeafSpanBytes - offset);
    auto* entries = &leaf_of(memory.data())->starts[kLeafPages + offset / kGranuleBytes];
    const size_t entries_bytes = bytes / kGranuleBytes * sizeof(*entries);
    const size_t head = padding(entries, page_bytes);
    if (entries_bytes >= head + page_bytes) {
      madvise(reinterpret_cast<std::byte*>(entries) + head,
              (entries_bytes - head) / page_bytes * page_bytes, MADV_DONTNEED);
    }
    memory = memory.subspan(bytes);
  }
}

}  // namespace rdmapool::detail
