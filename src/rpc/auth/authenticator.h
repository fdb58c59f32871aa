// Who sent a call, and the protection of its arguments and results.
#pragma once

#include <memory>
#include <optional>

#include "io/task.h"
#include "rpc/auth/security.h"
#include "rpc/wire/header.h"

namespace rpc {

// As the authenticator vouches for it, before any squashing.
struct User {
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::span<const uint32_t> groups;  // Valid for as long as the call is.
};

// The part of a call that an authenticator works on.
struct Envelope {
  Message message;  // The whole call, from its XID.
  CallHeader header;
  ReplyRoom room;
  XdrWriter reply;  // The whole reply, from its XID.

  // The rest is the authenticator's to set.
  std::optional<User> user;  // None: anonymous.
  Security security = Security::kSys;
  PrincipalId principal;
  std::string_view principal_name;  // Kept alive by `security_context`.
  // The authenticator's own state, kept for this call. Only a call that has some is unwrapped and
  // wrapped, so the others pay nothing for those steps.
  std::shared_ptr<void> security_context;
};

// The dispatcher calls these in order. The reply cache is asked between begin_reply() and the
// handler, and keeps only what the handler wrote, so a repeat is verified and wrapped anew.
// Any status but kSuccess ends the call.
//
// Threads: the call's loop.
class Authenticator {
 public:
  virtual ~Authenticator() = default;

  // Judges the credential and the verifier.
  virtual Status verify(Envelope& call) = 0;

  // Leaves the bare arguments in call.message, from call.header.size on. It may narrow call.room.
  virtual io::Task<Status> unwrap(Envelope& call);

  // Writes all that comes before the results, or a whole reply that has none. `supported` is for
  // kVersionMismatch.
  virtual void begin_reply(Envelope& call, Status status, VersionRange supported);

  // The results are in call.reply from `results_position` on.
  virtual io::Task<Status> wrap(Envelope& call, size_t results_position);
};

}  // namespace rpc
