// Where the fallback last saw each file: its parent's inode number, and its name there.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "io/list.h"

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
    Seen seen = Seen::kInPassing;
  };

  Memory& memory_;
  // Guarded by the memory's mutex.
  std::map<uint64_t, Place> places_;
  uint32_t census_ = 0;
  bool census_is_whole_ = true;
};

// The room that the places of many exports share. When it is full, the longest unused go. What
// searches saw in passing pushes out places in use only until it has a quarter of the room.
class Places::Memory {
 public:
  explicit Memory(size_t max_bytes) : max_bytes_(max_bytes) {}

  size_t used_bytes();

 private:
  friend class Places;

  struct Queue {
    io::List<Place> by_age;
    size_t bytes = 0;
  };

  Queue& queue_of(const Place& place) { return place.seen == Seen::kInUse ? in_use_ : in_passing_; }
  void add(Place& place);
  void remove(Place& place);
  void make_room();

  const size_t max_bytes_;
  std::mutex mutex_;
  Queue in_use_;
  Queue in_passing_;
};

}  // namespace nfs::local
