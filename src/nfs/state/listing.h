// What clients hold, as an administrator is shown it.
#pragma once

#include <functional>

#include "io/time.h"
#include "nfs/fs/open_file.h"
#include "nfs/state/lock_request.h"

namespace nfs::state {

struct Holder {
  enum class Standing : uint8_t {
    kActive,
    kExpired,  // Its lease has run out.
    kAwaited,  // It held something before the restart, and the grace period waits for it.
  };

  std::string client;  // As in LockOwner.
  uint32_t version = 3;
  std::string address;  // Empty for an NFSv4 client that has not come back since the restart.
  std::string name;     // What it calls itself, in any bytes. Empty if that is not known.
  Standing standing = Standing::kActive;
  std::optional<io::Duration> silent_for;  // Only a lease tells.
};

struct Held {
  // The most telling come first, since a list may be cut short.
  enum class Kind : uint8_t { kLock, kWait, kShare, kDelegation, kOpen };
  static constexpr size_t kKinds = 5;

  Kind kind = Kind::kLock;
  fs::Handle file;
  LockOwner owner;  // Only a lock or a wait has more than its `client`.
  LockedRange lock;

  // The rest is for the other kinds.
  std::shared_ptr<const fs::OpenFile::Pin> pin;
  fs::DataAccess access{};
  fs::DataAccess deny{};
  std::optional<uint32_t> uid;
};

// It is called with a table's mutex held, so it must not block or call that table.
using VisitHeld = std::function<void(const Held&)>;

}  // namespace nfs::state
