// Memory from the kernel.
#pragma once

#include <rdmapool/result.h>
#include <rdmapool/settings.h>
#include <rdmapool/stats.h>

#include <cstddef>
#include <span>
#include <utility>

namespace rdmapool::detail {

inline constexpr size_t kHugePageBytes = size_t{2} << 20;

constexpr size_t round_up(size_t value, size_t multiple) noexcept {
  return (value + multiple - 1) / multiple * multiple;
}

constexpr size_t left_of(size_t limit, size_t used) noexcept {
  return used < limit ? limit - used : 0;
}

// The bytes from `address` up to the next multiple of `alignment`, a power of two.
inline size_t padding(const void* address, size_t alignment) noexcept {
  return -reinterpret_cast<uintptr_t>(address) & (alignment - 1);
}

size_t system_page_bytes() noexcept;

// Zeroed memory for bookkeeping, which costs nothing until it is touched. Null if there is none.
void* map_bookkeeping(size_t bytes) noexcept;

Result<void> check_numa_node(unsigned node);

// A region's memory. It is left out of forked children.
class Mapping {
 public:
  // Follows the huge_pages and numa_node of `settings`.
  static Result<Mapping> create(size_t bytes, size_t alignment, const PoolSettings& settings);

  // Memory that stays its owner's.
  static Mapping borrow(std::span<std::byte> memory) noexcept {
    Mapping mapping(memory, PageKind::kPlain);
    mapping.borrowed_ = true;
    return mapping;
  }

  Mapping(Mapping&& other) noexcept
      : memory_(std::exchange(other.memory_, {})),
        pages_(other.pages_),
        kept_(other.kept_),
        borrowed_(other.borrowed_) {}
  Mapping& operator=(Mapping&&) = delete;
  ~Mapping();

  std::span<std::byte> memory() const noexcept { return memory_; }
  PageKind pages() const noexcept { return pages_; }
  bool is_borrowed() const noexcept { return borrowed_; }

  // For memory that a device can still reach: it is never unmapped.
  void keep_for_ever() noexcept { kept_ = true; }

 private:
  Mapping(std::span<std::byte> memory, PageKind pages) noexcept : memory_(memory), pages_(pages) {}

  std::span<std::byte> memory_;
  PageKind pages_;
  bool kept_ = false;
  bool borrowed_ = false;
};

}  // namespace rdmapool::detail
