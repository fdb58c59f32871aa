// What OPEN asks for (RFC 8881, 18.16).
#pragma once

#include "nfs/v4/compound.h"
#include "nfs/v4/wire/new_attributes.h"

namespace nfs::v4 {

struct OpenArguments {
  enum class Claim : uint32_t {
    kByName,
    kReclaim,
    kDelegatedByName,
    kEarlierDelegationByName,
    kByHandle,
    kDelegatedByHandle,
    kEarlierDelegationByHandle,
  };
  enum class Wish : uint32_t { kNone, kRead, kWrite, kAny, kNoDelegation, kCancel };

  bool has_name() const { return claim == Claim::kByName || claim == Claim::kDelegatedByName; }
  // The client has the file open already, under a delegation that it is giving back.
  bool is_delegated() const {
    return claim == Claim::kDelegatedByName || claim == Claim::kDelegatedByHandle;
  }

  Share share;
  Wish wish = Wish::kNone;
  std::string_view owner;
  std::optional<fs::CreateMode> create;
  uint64_t verifier = 0;
  NewAttributes attributes;
  Claim claim = Claim::kByName;
  std::string_view name;
  Stateid delegation;
};

Result<OpenArguments> decode_open(Compound& compound);
// Whether the arguments that `in` is at name an entry of the current directory.
bool opens_by_name(rpc::XdrReader in);

// The two words that OPEN_DOWNGRADE has too. None if they are invalid.
std::optional<Share> share_of(uint32_t access, uint32_t deny);

}  // namespace nfs::v4
