// What lock calls take and give, in no protocol's terms.
#pragma once

#include <string>

#include "nfs/fs/types.h"
#include "nfs/state/lock_ranges.h"

namespace nfs::state {

// An owner's locks never conflict with each other. In order, a client's owners are side by side,
// and none comes before LockOwner{client}.
struct LockOwner {
  // What limits count against.
  const std::string& payer() const { return host.empty() ? client : host; }

  std::string client;  // What loses its locks in a reboot.
  std::string name;
  uint32_t process = 0;
  std::string server;  // The address that it calls: a client may number processes anew for each.
  std::string host;    // Where one address can make up any number of clients.
  auto operator<=>(const LockOwner&) const = default;
};

// For a request that does not say which life of its client it is from.
inline constexpr uint32_t kUnknownBoot = 0;

struct LockRequest {
  fs::Handle file;
  LockOwner owner;
  LockedRange lock;
  uint32_t boot = kUnknownBoot;  // Tells one life of the client from the next.
  // The client gets a lock only by asking, and never cancels a wait. ClientLocks sets this.
  bool polls = false;
};

struct LockConflict {
  LockedRange lock;
  uint32_t process = 0;
  std::optional<LockOwner> owner;  // None for a local process.
};

// Later waits have larger ids.
enum class WaitId : uint64_t {};

// The entries of one client, in a map by LockOwner.
template <class Map>
std::vector<const typename Map::value_type*> entries_of(const std::string& client, const Map& map) {
  std::vector<const typename Map::value_type*> entries;
  for (auto at = map.lower_bound(LockOwner{client}); at != map.end() && at->first.client == client;
       ++at) {
    entries.push_back(&*at);
  }
  return entries;
}

}  // namespace nfs::state
