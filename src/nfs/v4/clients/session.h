// A session's slots, which give each call exactly one run (RFC 8881, 2.10.6), and its connections.
#pragma once

#include "io/waiter_queue.h"
#include "nfs/v4/clients/allowance.h"
#include "nfs/v4/clients/principal.h"
#include "nfs/v4/wire/identifiers.h"
#include "rpc/dispatch/callback_channel.h"
#include "rpc/dispatch/connection.h"
#include "rpc/wire/header.h"

namespace nfs::v4 {

// channel_attrs4. Sizes count from the XID.
struct ChannelLimits {
  uint32_t request_bytes = 0;
  uint32_t reply_bytes = 0;
  uint32_t cached_reply_bytes = 0;
  uint32_t operations = 0;
  uint32_t slots = 0;
};

// How a client wants to be called.
struct CallbackTerms {
  uint32_t program = 0;
  bool is_usable = false;                   // It offered AUTH_NONE or AUTH_SYS.
  std::optional<rpc::AuthSys> credentials;  // Without their machine name, which is below.
  std::string machine;
};

// What CREATE_SESSION settles.
struct SessionTerms {
  SessionId id;
  uint32_t minor_version = 0;
  ChannelLimits fore;
  ChannelLimits back;
  bool has_backchannel = false;
};

// What tells a repeat from another call with its number. The sender is kept out of the hash, which
// a caller can steer, so that nobody is given another's reply.
struct Fingerprint {
  bool operator==(const Fingerprint&) const = default;

  Principal principal;
  rpc::Security security = rpc::Security::kSys;
  size_t hash_of_arguments = 0;
};

// Threads: whoever holds the client's mutex. `terms` is for any.
class Session {
 public:
  static constexpr uint32_t kMaxSlots = 256;
  static constexpr uint32_t kMaxCachedReplyBytes = 2048;

  enum class Arrival { kNew, kRepeat, kSlotIsBusy, kFalseRepeat, kMisordered };

  static size_t bytes_for(const ChannelLimits& fore);

  Session(const SessionTerms& settled, CallbackTerms callback, Allowance::Charge charge);

  // kNew takes the slot.
  Arrival begin(uint32_t slot, uint32_t sequence, const Fingerprint& fingerprint);
  // Keeps `reply` for a repeat, if it is given and fits.
  void finish(uint32_t slot, const rpc::Message* reply);
  // Empty if the last one was not kept.
  rpc::Bytes kept_reply(uint32_t slot) const;
  void wake_when_a_slot_is_free(io::Waiter<>& waiter) { waiters_.push(waiter); }

  void bind(rpc::ConnectionId connection);
  bool is_bound(rpc::ConnectionId connection) const;
  void bind_backchannel(rpc::Connection& connection);
  void unbind_backchannel(rpc::ConnectionId connection);
  // Null if the client cannot be called on this session.
  std::shared_ptr<rpc::CallbackChannel> backchannel() const;
  bool has_lost_backchannel() const { return had_backchannel_ && backchannels_.empty(); }

  const SessionTerms terms;
  CallbackTerms callback_terms;
  uint32_t callback_sequence = 1;  // The server uses one slot.
  bool has_callback_fault = false;

 private:
  struct Slot {
    uint32_t sequence = 0;
    uint32_t kept_bytes = 0;
    std::optional<Fingerprint> fingerprint;  // None until it is first used.
    bool is_busy = false;
  };

  std::byte* cache_of(uint32_t slot) const {
    return cache_.get() + size_t{slot} * terms.fore.cached_reply_bytes;
  }

  const Allowance::Charge charge_;
  std::vector<Slot> slots_;
  const std::unique_ptr<std::byte[]> cache_;
  io::WaiterQueue<> waiters_;
  // The latest of each, so that a client's reconnections do not pile up.
  std::vector<rpc::ConnectionId> connections_;
  std::vector<std::pair<rpc::ConnectionId, std::shared_ptr<rpc::CallbackChannel>>> backchannels_;
  bool had_backchannel_ = false;
};

}  // namespace nfs::v4
