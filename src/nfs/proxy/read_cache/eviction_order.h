// Which cached block goes next.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "io/list.h"
#include "io/time.h"

namespace nfs::proxy {

// Seven eighths of the cache are protected, and go least recently used first. Once that part is
// full, a new block only passes through the other eighth. It is protected when it is fetched again,
// if it was last used more recently than the oldest protected block. So a scan displaces nothing,
// and a loop that is too large keeps hitting on the part that fits. Hits within the eighth count
// for nothing, since many clients that read one file together would make every scan look popular.
//
// Threads: one at a time.
class EvictionOrder {
 public:
  struct Block : io::ListNode {
    size_t charged_bytes = 0;
    uint64_t identity = 0;  // A hash that is the same when it is fetched again.
    uint64_t last_use = 0;
    bool is_protected = false;
  };

  static size_t trace_bytes(size_t capacity_bytes);

  void set_capacity(size_t bytes);
  size_t capacity_bytes() const { return capacity_bytes_; }
  size_t held_bytes() const { return protected_bytes_ + passing_bytes_; }

  // True if it was evicted not long ago.
  bool add(Block& block);
  void use(Block& block);
  void remove(Block& block);
  // Null if there is none. It is remembered, and the caller must remove it.
  Block* choose_victim();
  // The pool has asked for memory, so the capacity is not really there.
  void note_pressure() { last_pressure_ = io::Clock::now(); }

 private:
  struct Trace {
    uint64_t identity = 0;
    uint64_t last_use = 0;
  };

  bool has_free_protected_room(const Block& block) const;

  size_t capacity_bytes_ = 0;
  size_t protected_bytes_ = 0;
  size_t passing_bytes_ = 0;
  uint64_t uses_ = 0;
  io::List<Block> protected_;
  io::List<Block> passing_;
  std::vector<Trace> traces_;  // Of evicted blocks, by identity. A later one overwrites an earlier.
  io::Clock::time_point last_pressure_ = io::Clock::time_point::min();
};

}  // namespace nfs::proxy
