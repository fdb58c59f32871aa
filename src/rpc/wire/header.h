// ONC RPC call and reply headers (RFC 5531).
#pragma once

#include <array>
#include <optional>

#include "io/result.h"
#include "rpc/wire/xdr.h"

namespace rpc {

enum class Direction : uint32_t { kCall = 0, kReply = 1 };
enum class AuthFlavor : uint32_t { kNone = 0, kSys = 1, kGss = 6 };

inline constexpr size_t kMaxAuthBytes = 400;

// What became of a call.
enum class Status {
  kSuccess,
  kProgramUnavailable,
  kVersionMismatch,
  kProcedureUnavailable,
  kGarbageArguments,
  kSystemError,
  kRpcMismatch,
  kBadCredentials,
  kRejectedCredentials,
  kAuthTooWeak,
  kGssCredentialProblem,  // RPCSEC_GSS: the context is unknown, or the checksum is wrong.
  kGssContextProblem,     // RPCSEC_GSS: the context has expired, and the client must renew it.
  kNoReply,               // Nothing is sent, as for one-way messages.
  kDisconnect,            // It cannot be answered now; a client reconnects, and sends it again.
};

struct Procedure {
  uint32_t program = 0;
  uint32_t version = 0;
  uint32_t number = 0;
  auto operator<=>(const Procedure&) const = default;
};

struct VersionRange {
  uint32_t lowest = 0;
  uint32_t highest = 0;
};

struct AuthSys {
  static constexpr uint32_t kMaxGroups = 16;

  uint32_t stamp = 0;
  std::string_view machine;  // A view of the message.
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::array<uint32_t, kMaxGroups> group_slots{};
  uint32_t group_count = 0;

  std::span<const uint32_t> groups() const { return {group_slots.data(), group_count}; }
};

struct Verifier {
  AuthFlavor flavor = AuthFlavor::kNone;
  Bytes body;
};

// Its bytes are views of the message.
struct CallHeader {
  uint32_t xid = 0;
  Procedure procedure;
  AuthFlavor flavor = AuthFlavor::kNone;  // Any number that the client sent.
  Bytes credential;
  AuthSys sys;  // The credential, decoded, if the flavor is kSys.
  Verifier verifier;
  Bytes signed_bytes;  // What a verifier covers: from the XID to the end of the credential.
  size_t size = 0;     // Where the arguments start.
};

// None if the message is too short, or is neither.
std::optional<Direction> direction_of(Bytes message);

// Gives kSuccess, or the status to answer with. `message` is a call, by direction_of().
Status decode_call(Bytes message, CallHeader& header);

// With AUTH_SYS if there are `credentials`, else AUTH_NONE.
void encode_call(XdrWriter& out, uint32_t xid, const Procedure& procedure,
                 const AuthSys* credentials = nullptr);

// Results follow only kSuccess. `supported` is for kVersionMismatch. A denial has no verifier.
void encode_reply(XdrWriter& out, uint32_t xid, Status status, VersionRange supported = {},
                  const Verifier& verifier = {});

// Reads a whole reply header, leaving `in` at the results. None if it is malformed.
std::optional<Status> decode_reply(XdrReader& in);

const char* describe(Status status);

}  // namespace rpc
