#include "rdma/pool/regions/address_map.h"

#include <sys/mman.h>

#include <algorithm>

#include "rdma/pool/regions/mapping.h"

namespace rdmapool::detail {
namespace {

// The pages at either end may hold another region's entries too.
void discard_whole_pages(std::span<std::byte> entries) noexcept {
  const size_t page_bytes = system_page_bytes();
  const size_t head = padding(entries.data(), page_bytes);
  if (entries.size() < head + page_bytes) return;
  madvise(entries.data() + head, (entries.size() - head) / page_bytes * page_bytes, MADV_DONTNEED);
}

}  // namespace

AddressMap::Leaf* AddressMap::leaves_[kLeaves];

bool AddressMap::make_leaf(size_t index) noexcept {
  if (index >= kLeaves) return false;
  const std::atomic_ref entry(leaves_[index]);
  if (entry.load(std::memory_order_acquire) != nullptr) return true;
  auto* leaf = static_cast<Leaf*>(map_bookkeeping(sizeof(Leaf)));
  if (leaf == nullptr) return false;
  Leaf* none = nullptr;
  if (!entry.compare_exchange_strong(none, leaf)) munmap(leaf, sizeof(Leaf));
  return true;
}

void AddressMap::set_region(std::span<std::byte> memory, Region* region) noexcept {
  for (size_t offset = 0; offset < memory.size(); offset += kPageBytes) {
    const std::byte* page = &memory[offset];
    leaf_of(page)->regions[offset_in_leaf(page) / kPageBytes].store(region,
                                                                    std::memory_order_release);
  }
}

// In a forked child, the map still has the parent's regions, whose addresses are free again.
void AddressMap::clear_inherited_marks(std::span<std::byte> memory) noexcept {
  for (size_t offset = 0; offset < memory.size(); offset += kPageBytes) {
    const std::byte* page = &memory[offset];
    if (region_at(page) == nullptr) continue;
    for (size_t granule = 0; granule < kPageBytes; granule += kGranuleBytes) {
      mark_entry(*known_leaf(page), page + granule).store(0, std::memory_order_relaxed);
    }
  }
}

bool AddressMap::add(Region& region) noexcept {
  const std::span<std::byte> memory = region.mapping.memory();
  for (size_t index = leaf_index(memory.data()); index <= leaf_index(&memory.back()); ++index) {
    if (!make_leaf(index)) return false;
  }
  clear_inherited_marks(memory);
  set_region(memory, &region);
  return true;
}

void AddressMap::remove(const Region& region) noexcept {
  std::span<std::byte> memory = region.mapping.memory();
  set_region(memory, nullptr);
  while (!memory.empty()) {
    Leaf& leaf = *known_leaf(memory.data());
    const size_t offset = offset_in_leaf(memory.data());
    const size_t bytes = std::min(memory.size(), kLeafSpanBytes - offset);
    const size_t first = offset / kGranuleBytes;
    const size_t count = bytes / kGranuleBytes;
    discard_whole_pages(std::as_writable_bytes(std::span(leaf.marks).subspan(first, count)));
    discard_whole_pages(std::as_writable_bytes(std::span(leaf.other_starts).subspan(first, count)));
    memory = memory.subspan(bytes);
  }
}

}  // namespace rdmapool::detail
