#include "rdma/pool/strategies/free_set.h"

#include <algorithm>
#include <bit>

namespace rdmapool::detail {
namespace {

constexpr uint64_t bit(size_t index) noexcept { return uint64_t{1} << index; }

}  // namespace

size_t FreeSet::bin_of(size_t bytes) noexcept {
  const size_t octave = std::bit_width(bytes) - 1;
  const size_t within = (bytes >> (octave - kSubBinBits)) & (bit(kSubBinBits) - 1);
  return octave << kSubBinBits | within;
}

void FreeSet::insert(Fragment* fragment) noexcept {
  const size_t bin = bin_of(fragment->bytes);
  fragment->is_free = true;
  fragment->previous = nullptr;
  fragment->next = std::exchange(bins_[bin], fragment);
  if (fragment->next != nullptr) fragment->next->previous = fragment;
  occupied_[bin / kWordBits] |= bit(bin % kWordBits);
  occupied_words_ |= bit(bin / kWordBits);
}

void FreeSet::erase(Fragment* fragment) noexcept {
  fragment->is_free = false;
  if (fragment->next != nullptr) fragment->next->previous = fragment->previous;
  if (fragment->previous != nullptr) {
    fragment->previous->next = fragment->next;
    return;
  }
  const size_t bin = bin_of(fragment->bytes);
  bins_[bin] = fragment->next;
  if (bins_[bin] != nullptr) return;
  occupied_[bin / kWordBits] &= ~bit(bin % kWordBits);
  if (occupied_[bin / kWordBits] == 0) occupied_words_ &= ~bit(bin / kWordBits);
}

size_t FreeSet::next_occupied(size_t bin) const noexcept {
  size_t word = bin / kWordBits;
  if (const uint64_t here = occupied_[word] >> (bin % kWordBits); here != 0) {
    return bin + std::countr_zero(here);
  }
  const uint64_t later = occupied_words_ >> (word + 1);
  if (later == 0) return kBins;
  word += 1 + std::countr_zero(later);
  return word * kWordBits + std::countr_zero(occupied_[word]);
}

Fragment* FreeSet::find(Shape shape, Search search) const noexcept {
  // Only the first bins can hold fragments that are too short, or too short once aligned.
  constexpr size_t kQuickTries = 3;
  size_t tries = search <= Search::kQuick ? kQuickTries : SIZE_MAX;
  for (size_t bin = next_occupied(bin_of(shape.bytes)); bin < kBins; bin = next_occupied(bin + 1)) {
    for (Fragment* fragment = bins_[bin]; fragment != nullptr; fragment = fragment->next) {
      if (padding(fragment->data, shape.alignment) + shape.bytes <= fragment->bytes) {
        return fragment;
      }
      if (--tries == 0) break;
    }
    if (tries != 0) continue;
    // One more try, in the next bin; and after that, one where every fragment has room.
    tries = 1;
    if (bin > bin_of(shape.bytes)) bin = std::max(bin, bin_of(shape.bytes + shape.alignment));
  }
  return nullptr;
}

size_t FreeSet::largest_bytes() const noexcept {
  if (occupied_words_ == 0) return 0;
  const size_t word = std::bit_width(occupied_words_) - 1;
  const size_t bin = word * kWordBits + std::bit_width(occupied_[word]) - 1;
  size_t largest = 0;
  for (const Fragment* fragment = bins_[bin]; fragment != nullptr; fragment = fragment->next) {
    largest = std::max(largest, fragment->bytes);
  }
  return largest;
}

}  // namespace rdmapool::detail
