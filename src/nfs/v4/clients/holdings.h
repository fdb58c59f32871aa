// One client's opens, lock owners and delegations: all that its stateids name.
#pragma once

#include <functional>
#include <map>
#include <unordered_map>
#include <variant>

#include "io/time.h"
#include "nfs/fs/open_file.h"
#include "nfs/fs/read_lease.h"
#include "nfs/v4/clients/allowance.h"
#include "nfs/v4/clients/principal.h"
#include "nfs/v4/wire/identifiers.h"
#include "nfs/v4/wire/status.h"

namespace nfs::v4 {

// Calls in flight share it, so that it outlasts a CLOSE.
using OpenFileRef = std::shared_ptr<const fs::OpenFile>;

struct Share {
  bool operator==(const Share&) const = default;
  Share operator|(const Share& other) const;

  fs::DataAccess access = fs::DataAccess::kNone;
  fs::DataAccess deny = fs::DataAccess::kNone;
};

// The two ends of the connection that a call came on.
struct Route {
  io::Address peer;
  io::Address local;
};

struct Holding {
  enum class Kind : uint8_t { kOpen, kLock, kDelegation, kRevoked };
  // What one OPEN added. OPEN_DOWNGRADE can only go back to some of these.
  struct Part {
    Share share;
    OpenFileRef file;
  };

  // With what it keeps open, and without the copies of its owner's name.
  static constexpr size_t kBytes = 2048;

  // Null if no part has that access.
  OpenFileRef file_for(fs::DataAccess access) const;
  // A lock owner that has never had a lock, so that its client has no stateid to free.
  bool is_unknown_to_client() const {
    return kind == Kind::kLock && id.sequence == 0 && lock_calls.use_count() == 1;
  }
  // Starts its next version.
  Stateid advance();

  Kind kind;
  fs::Handle file;
  std::string owner;
  Allowance::Charge charge;
  Stateid id;
  io::Clock::time_point touched;  // When a lock was last asked for, or a delegation revoked.

  // kOpen and kDelegation.
  std::vector<Part> parts;
  Principal opener;  // The user whose rights were checked.
  bool has_several_openers = false;
  Route route;  // Of the call that was admitted.

  // kLock.
  StateSerial open{};                          // What it was taken through.
  std::shared_ptr<std::monostate> lock_calls;  // Each LOCK that runs has a copy.

  // kDelegation. The lease is null until it has been granted.
  std::unique_ptr<fs::ReadLease> lease;
  bool recalled = false;
};

// Holdings that have left the table. Destroy them with no mutex held: that closes files.
using Dropped = std::vector<Holding>;

// Threads: whoever holds the client's mutex.
class Holdings {
 public:
  explicit Holdings(ClientId client) : client_(client) {}

  // There must be none of that kind, file and owner.
  Holding& add(Holding::Kind kind, const fs::Handle& file, std::string_view owner,
               Allowance::Charge charge);
  // An open takes its lock owners with it.
  void remove(StateSerial serial, Dropped& dropped);
  void remove_if(const std::function<bool(const Holding&)>& condition, Dropped& dropped);
  // Its stateid stays, until the client frees it.
  void revoke(Holding& delegation);

  // Each of these gives null if there is none.
  Holding* find(StateSerial serial);
  Holding* find(Holding::Kind kind, const fs::Handle& file, std::string_view owner);
  // Of any open, or of a delegation. With kNone, any access will do.
  OpenFileRef any_open_of(const fs::Handle& file, fs::DataAccess access);

  // What `id` names, or the status for using it (RFC 8881, 8.2.4).
  Result<Holding*> check(const Stateid& id);
  Result<Holding*> check(const Stateid& id, const fs::Handle& file);
  Result<Holding*> check(const Stateid& id, const fs::Handle& file, Holding::Kind kind);

  template <class Visit>
  void for_each(const Visit& visit) const {
    for (const auto& [serial, holding] : by_serial_) visit(holding);
  }

  bool empty() const { return by_file_.empty(); }  // Revoked delegations do not count.
  bool has_revoked() const { return by_serial_.size() > by_file_.size(); }

 private:
  using Key = std::tuple<fs::Handle, Holding::Kind, std::string>;

  static Key key_of(const Holding& holding) { return {holding.file, holding.kind, holding.owner}; }
  std::vector<StateSerial> locks_through(const Holding& open) const;

  const ClientId client_;
  uint32_t last_serial_ = 0;
  std::unordered_map<StateSerial, Holding> by_serial_;
  std::map<Key, StateSerial> by_file_;
};

}  // namespace nfs::v4
