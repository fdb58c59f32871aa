// The plainest allocator with the fit strategy's rules: an address map and a size-ordered free set.
// Tests check the pool against it, and the benchmark times it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace rdmapool::testing {

class ReferenceModel {
 public:
  struct Piece {
    size_t bytes;
    uintptr_t region;  // Its start.
    uint32_t key;
    bool is_free;
  };

  void add_region(uintptr_t start, size_t bytes, uint32_t key) {
    add_free(start, {bytes, start, key, true});
  }

  // False unless the region is wholly free.
  bool remove_region(uintptr_t start, size_t bytes) {
    const auto piece = pieces_.find(start);
    if (piece == pieces_.end() || !piece->second.is_free || piece->second.bytes != bytes) {
      return false;
    }
    erase_free(piece);
    return true;
  }

  // The place for a buffer in the smallest free piece that has one.
  std::optional<uintptr_t> find(size_t bytes, size_t alignment) const {
    for (auto piece = free_.lower_bound({bytes, 0}); piece != free_.end(); ++piece) {
      const auto [free_bytes, start] = *piece;
      const uintptr_t aligned = (start + alignment - 1) & ~(alignment - 1);
      if (aligned + bytes <= start + free_bytes) return aligned;
    }
    return std::nullopt;
  }

  // Null unless the range is free and within one region.
  const Piece* occupy(uintptr_t start, size_t bytes) {
    auto found = pieces_.upper_bound(start);
    if (found == pieces_.begin()) return nullptr;
    const auto [free_start, piece] = *--found;
    const uintptr_t free_end = free_start + piece.bytes;
    const uintptr_t end = start + bytes;
    if (!piece.is_free || end > free_end) return nullptr;
    erase_free(found);
    if (free_start < start) add_free(free_start, resized(piece, start - free_start));
    if (end < free_end) add_free(end, resized(piece, free_end - end));
    return &(pieces_[start] = {bytes, piece.region, piece.key, false});
  }

  void release(uintptr_t start) {
    auto found = pieces_.find(start);
    Piece piece = found->second;
    auto above = pieces_.erase(found);
    if (above != pieces_.end() && mergeable(above->second, piece)) {
      piece.bytes += above->second.bytes;
      above = erase_free(above);
    }
    if (above != pieces_.begin() && mergeable(std::prev(above)->second, piece)) {
      const auto below = std::prev(above);
      start = below->first;
      piece.bytes += below->second.bytes;
      erase_free(below);
    }
    piece.is_free = true;
    add_free(start, piece);
  }

  const std::map<uintptr_t, Piece>& pieces() const { return pieces_; }

 private:
  using Position = std::map<uintptr_t, Piece>::iterator;

  static Piece resized(Piece piece, size_t bytes) {
    piece.bytes = bytes;
    return piece;
  }
  static bool mergeable(const Piece& neighbour, const Piece& piece) {
    return neighbour.is_free && neighbour.region == piece.region;
  }
  void add_free(uintptr_t start, const Piece& piece) {
    pieces_[start] = piece;
    free_.emplace(piece.bytes, start);
  }
  Position erase_free(Position piece) {
    free_.erase({piece->second.bytes, piece->first});
    return pieces_.erase(piece);
  }

  std::map<uintptr_t, Piece> pieces_;
  std::set<std::pair<size_t, uintptr_t>> free_;
};

}  // namespace rdmapool::testing
