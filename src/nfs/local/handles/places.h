// Where the fallback last saw each file: its parent's inode number, and its name there.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "nfs/local/handles/eviction_order.h"

namespace nfs::local {

// One export's places. They are only ever hints. Thread-safe.
class Places {
 public:
  class Memory;

  enum class Seen : bool { kInPassing, kInUse };

  // `memory` must outlive this.
  explicit Places(Memory& memory) : memory_(memory) {}
  Places(const Places&) = delete;
  ~Places();

  void note(uint64_t inode, uint64_t parent, std::string_view name, Seen seen);
  // The inodes from just below `top` down to `inode`, which count as in use from now on.
  std::optional<std::vector<uint64_t>> way_to(uint64_t inode, uint64_t top);
  std::optional<std::string> name_of(uint64_t inode);

  // Starts a count of the files that are noted.
  void begin_census();
  // Whether `inode` has certainly not been noted since.
  bool is_absent_from_census(uint64_t inode);

 private:
  struct Place : io::ListNode {
    size_t bytes() const;

    Places* owner = nullptr;
    uint64_t inode = 0;
    uint64_t parent = 0;
    std::string name;
    uint32_t census = 0;
    bool in_use = false;
  };

  Memory& memory_;
  // Guarded by the memory's mutex.
  std::map<uint64_t, Place> places_;
  uint32_t census_ = 0;
  bool census_is_whole_ = true;
};

// The room that the places of many exports share.
class Places::Memory {
 public:
  explicit Memory(size_t max_bytes) : order_(max_bytes) {}

  size_t used_bytes();

 private:
  friend class Places;

  void make_room();

  std::mutex mutex_;
  EvictionOrder<Place> order_;
};

}  // namespace nfs::local
