#include "rdma/pool/strategies/fragment_store.h"

#include <sys/mman.h>

#include <new>

namespace rdmapool::detail {

FragmentStore::~FragmentStore() {
  while (chunks_ != nullptr) munmap(std::exchange(chunks_, chunks_->next), kChunkBytes);
}

bool FragmentStore::add_chunk() noexcept {
  void* memory = map_bookkeeping(kChunkBytes);
  if (memory == nullptr) return false;
  for (; used_in_chunk_ < kChunkRecords; ++used_in_chunk_) {
    recycled_ = new (chunks_ + used_in_chunk_) Fragment{.next = recycled_};
  }
  chunks_ = new (memory) Fragment{.next = chunks_};
  used_in_chunk_ = 1;
  spare_ += kChunkRecords - 1;
  return true;
}

Fragment* FragmentStore::make(Region* region, std::byte* data, size_t bytes) noexcept {
  --spare_;
  void* record =
      recycled_ != nullptr ? std::exchange(recycled_, recycled_->next) : chunks_ + used_in_chunk_++;
  return new (record) Fragment{.data = data, .region = region, .bytes = bytes};
}

void FragmentStore::recycle(Fragment* fragment) noexcept {
  fragment->next = std::exchange(recycled_, fragment);
  ++spare_;
}

Fragment* FragmentStore::split(Fragment* fragment, size_t bytes) noexcept {
  Fragment* rest = make(fragment->region, fragment->data + bytes, fragment->bytes - bytes);
  rest->below = fragment;
  rest->above = fragment->above;
  if (rest->above != nullptr) rest->above->below = rest;
  fragment->above = rest;
  fragment->bytes = bytes;
  return rest;
}

void FragmentStore::absorb_above(Fragment* fragment) noexcept {
  Fragment* absorbed = fragment->above;
  fragment->bytes += absorbed->bytes;
  fragment->above = absorbed->above;
  if (fragment->above != nullptr) fragment->above->below = fragment;
  recycle(absorbed);
}

}  // namespace rdmapool::detail
