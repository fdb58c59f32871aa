// What the server calls clients, sessions and the state that they hold.
#pragma once

#include "rpc/wire/xdr.h"

namespace nfs::v4 {

// The longest name of a client, of an open's owner or of a lock's.
inline constexpr size_t kMaxOwnerBytes = 1024;

// Random, so that one from before a restart is unknown, and none can be guessed.
enum class ClientId : uint64_t {};

struct SessionId {
  static SessionId decode(rpc::XdrReader& in) { return {ClientId{in.u64()}, in.u64()}; }
  void encode(rpc::XdrWriter& out) const {
    out.u64(static_cast<uint64_t>(client));
    out.u64(secret);
  }
  bool operator==(const SessionId&) const = default;

  ClientId client{};
  uint64_t secret = 0;
};

// Numbers one client's opens, locks and delegations.
enum class StateSerial : uint32_t {};

// RFC 8881, 8.2.
struct Stateid {
  static Stateid decode(rpc::XdrReader& in) {
    return {in.u32(), ClientId{in.u64()}, StateSerial{in.u32()}};
  }
  void encode(rpc::XdrWriter& out) const {
    out.u32(sequence);
    out.u64(static_cast<uint64_t>(client));
    out.u32(static_cast<uint32_t>(serial));
  }
  bool operator==(const Stateid&) const = default;

  uint32_t sequence = 0;  // From a client, 0 means the latest.
  ClientId client{};
  StateSerial serial{};
};

// The special ones (RFC 8881, 8.2.3).
inline constexpr Stateid kAnonymousStateid{};
inline constexpr Stateid kBypassStateid{UINT32_MAX, ClientId{UINT64_MAX}, StateSerial{UINT32_MAX}};
inline constexpr Stateid kCurrentStateid{1};
inline constexpr Stateid kInvalidStateid{UINT32_MAX};

}  // namespace nfs::v4
