// One life of one NFSv4 client, from EXCHANGE_ID until it unmounts, reboots or is given up on.
#pragma once

#include <unordered_set>

#include "nfs/state/lock_table.h"
#include "nfs/v4/clients/holdings.h"
#include "nfs/v4/clients/recovery_record.h"
#include "nfs/v4/clients/session.h"

namespace nfs::v4 {

// What a client says of itself.
struct Introduction {
  std::string owner;
  uint64_t verifier = 0;  // It changes when the client reboots.
  Principal principal;
  io::Address address;  // Its state is charged to this, whichever address it later calls from.
  bool protects_state = false;  // SP4_MACH_CRED.
  bool is_signed = false;       // It came under krb5i or krb5p.
};

// What changes.
struct ClientState {
  enum class Standing {
    kUnconfirmed,  // It has not made a session yet.
    kActive,
    kLapsing,  // Its lease has run out, and it is being taken out of the recovery record.
    kExpired,  // It keeps what it holds until another needs that (RFC 8881, 8.4.3).
    kGone,
  };

  explicit ClientState(ClientId id) : holdings(id) {}

  // Each of these gives null if there is none.
  std::shared_ptr<Session> session(const SessionId& id) const;
  std::shared_ptr<Session> callable_session() const;

  Standing standing = Standing::kUnconfirmed;
  io::Clock::time_point renewed = io::Clock::now();
  size_t running_calls = 0;  // Its lease does not run out under one.

  std::vector<std::shared_ptr<Session>> sessions;
  uint32_t create_sequence = 0;  // Of the last CREATE_SESSION, whose result follows.
  std::optional<SessionTerms> last_created;
  io::WaiterQueue<> callback_turns;

  Holdings holdings;
  bool has_finished_reclaiming = false;
  std::optional<RecoveryRecord::Entry> record;
  io::Clock::time_point last_opened;
  io::Clock::time_point last_tidied;
  std::unordered_set<uint64_t> inodes_at_expiry;  // Of its opens.
};

// Threads: any.
class Client {
 public:
  // Holds the client's mutex. Never keep one across a co_await.
  class Locked {
   public:
    ClientState* operator->() const { return &state_; }
    ClientState& operator*() const { return state_; }

   private:
    friend class Client;
    Locked(std::mutex& mutex, ClientState& state) : lock_(mutex), state_(state) {}

    const std::lock_guard<std::mutex> lock_;
    ClientState& state_;
  };

  Client(ClientId given_id, Introduction introduction, Allowance::Charge charge);

  Locked lock() { return {mutex_, state_}; }
  std::mutex& mutex() { return mutex_; }  // For an io::Waiter.

  // Whether the call may make or end this client's sessions, or end the client.
  bool is_managed_by(const rpc::Envelope& call) const {
    return Principal::of(call).may_use_state_of(who.principal) &&
           (!who.protects_state || call.security != rpc::Security::kKrb5);
  }

  state::LockOwner lock_owner(std::string_view owner) const {
    return {.client = lock_name, .name = std::string(owner), .host = who.address.host_text()};
  }

  const ClientId id;
  const Introduction who;
  const std::string recorded_name;  // The same in each of its lives.
  const std::string lock_name;      // Of this life alone.
  // Once it has used a file that has no name left, its opens are asked before the disk is.
  std::atomic<bool> uses_removed_files = false;

 private:
  const Allowance::Charge charge_;
  std::mutex mutex_;
  ClientState state_{id};
};

using ClientRef = std::shared_ptr<Client>;

}  // namespace nfs::v4
