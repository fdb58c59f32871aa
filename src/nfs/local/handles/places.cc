#include "nfs/local/handles/places.h"

#include <algorithm>
#include <bit>

namespace nfs::local {

// With the map's node and the allocator's headers. A short name lies within the string.
size_t Places::Place::bytes() const {
  constexpr size_t kNodeBytes = sizeof(Place) + 48;
  constexpr size_t kHeapStringBytes = 24;
  const bool is_short = name.capacity() <= std::string().capacity();
  return kNodeBytes + (is_short ? 0 : name.capacity() + kHeapStringBytes);
}

Places::~Places() {
  const std::lock_guard lock(memory_.mutex_);
  for (auto& [inode, place] : places_) memory_.order_.remove(place);
}

void Places::note(uint64_t inode, uint64_t parent, std::string_view name, Seen seen) {
  const std::lock_guard lock(memory_.mutex_);
  Place& place = places_[inode];
  if (place.linked()) {
    memory_.order_.remove(place);
    // A client may have moved a directory past the search, with all that is in it.
    const bool moved = place.parent != parent || place.name != name;
    if (moved && seen == Seen::kInUse) census_is_whole_ = false;
  }
  place.owner = this;
  place.inode = inode;
  place.parent = parent;
  if (place.name != name) place.name = std::string(name);
  place.census = census_;
  if (seen == Seen::kInUse) place.in_use = true;
  memory_.order_.add(place);
  memory_.make_room();
}

std::optional<std::vector<uint64_t>> Places::way_to(uint64_t inode, uint64_t top) {
  std::vector<uint64_t> way;
  while (inode != top) {
    // Outdated places can form a ring, which comes back to where the way's length last doubled.
    if (!way.empty() && inode == way[std::bit_floor(way.size()) - 1]) return std::nullopt;
    way.push_back(inode);
    const std::lock_guard lock(memory_.mutex_);
    const auto found = places_.find(inode);
    if (found == places_.end()) return std::nullopt;
    memory_.order_.use(found->second);
    inode = found->second.parent;
  }
  std::reverse(way.begin(), way.end());
  return way;
}

std::optional<std::string> Places::name_of(uint64_t inode) {
  const std::lock_guard lock(memory_.mutex_);
  const auto found = places_.find(inode);
  if (found == places_.end()) return std::nullopt;
  return found->second.name;
}

void Places::begin_census() {
  const std::lock_guard lock(memory_.mutex_);
  ++census_;
  census_is_whole_ = true;
}

bool Places::is_absent_from_census(uint64_t inode) {
  const std::lock_guard lock(memory_.mutex_);
  const auto found = places_.find(inode);
  return census_is_whole_ && (found == places_.end() || found->second.census != census_);
}

size_t Places::Memory::used_bytes() {
  const std::lock_guard lock(mutex_);
  return order_.used_bytes();
}

void Places::Memory::make_room() {
  while (Place* const oldest = order_.next_to_go()) {
    order_.remove(*oldest);
    Places& owner = *oldest->owner;
    if (oldest->census == owner.census_) owner.census_is_whole_ = false;
    const uint64_t inode = oldest->inode;
    owner.places_.erase(inode);
  }
}

}  // namespace nfs::local
