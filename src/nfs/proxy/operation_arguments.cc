#include "nfs/proxy/operation_arguments.h"

namespace nfs::proxy {
namespace {

constexpr size_t kClientIdBytes = 8;
constexpr size_t kRangeBytes = 16;

void skip_owner(rpc::XdrReader& in) {
  in.fixed(kClientIdBytes);
  in.opaque(kAnyLength);
}

void skip_attributes(rpc::XdrReader& in) {
  in.fixed(in.u32() * kWordBytes);
  in.opaque(kAnyLength);
}

}  // namespace

OpenPurpose read_open_purpose(rpc::XdrReader& in) {
  in.u32();  // The sequence number.
  const uint32_t access = in.u32();
  in.u32();  // What it denies.
  skip_owner(in);
  return {access, in.u32() != 0};
}

std::string_view read_open_name(rpc::XdrReader& in, const OpenPurpose& purpose) {
  enum How : uint32_t { kUnchecked, kGuarded, kExclusive, kExclusiveWithAttributes };
  enum Claim : uint32_t {
    kName,
    kPrevious,
    kDelegated,
    kEarlierDelegation,
    kHandle,
    kDelegatedHandle,
    kEarlierHandle
  };
  if (purpose.creates) {
    const uint32_t how = in.u32_up_to(kExclusiveWithAttributes);
    if (how >= kExclusive) in.u64();
    if (how != kExclusive) skip_attributes(in);
  }
  const uint32_t claim = in.u32_up_to(kEarlierHandle);
  if (claim == kPrevious) in.u32();
  if (claim == kDelegated || claim == kDelegatedHandle) in.fixed(kStateIdBytes);
  const bool has_name = claim == kName || claim == kDelegated || claim == kEarlierDelegation;
  return has_name ? in.string(kAnyLength) : std::string_view();
}

Creation read_creation(rpc::XdrReader& in) {
  const uint32_t type = in.u32();
  if (type == Creation::kSymlink) in.opaque(kAnyLength);
  if (type == Creation::kBlockDevice || type == Creation::kCharacterDevice) in.u64();
  const std::string_view name = in.string(kAnyLength);
  skip_attributes(in);
  return {type, name};
}

bool skip_harmless_operation(Operation4 operation, rpc::XdrReader& in) {
  using enum Operation4;
  const auto skip = [&](size_t bytes) {
    in.fixed(bytes);
    return true;
  };
  switch (operation) {
    case kSecurityInfoNoName:
    case kReclaimComplete:
      return skip(kWordBytes);
    case kPurgeDelegations:
    case kDestroyClientId:
      return skip(kClientIdBytes);
    case kCommit:
      return skip(kOffsetBytes + kWordBytes);
    case kListXattrs:
      return skip(3 * kWordBytes);
    case kConfirmClientId:
      return skip(2 * kClientIdBytes);
    case kDestroySession:
      return skip(kSessionIdBytes);
    case kBindConnection:
      return skip(kSessionIdBytes + 2 * kWordBytes);
    case kReturnDelegation:
    case kFreeStateId:
      return skip(kStateIdBytes);
    case kClose:
    case kConfirmOpen:
      return skip(kStateIdBytes + kWordBytes);
    case kDowngradeOpen:
    case kSeek:
      return skip(kStateIdBytes + 3 * kWordBytes);
    case kUnlock:
      return skip(2 * kWordBytes + kStateIdBytes + kRangeBytes);
    case kTestStateIds:
      return skip(in.u32() * kStateIdBytes);
    case kAdvise:
      in.fixed(kStateIdBytes + kRangeBytes);
      return skip(in.u32() * kWordBytes);
    case kSecurityInfo:
    case kGetXattr:
      in.opaque(kAnyLength);
      return true;
    case kTestLock:
      in.fixed(kWordBytes + kRangeBytes);
      [[fallthrough]];
    case kReleaseLockOwner:
      skip_owner(in);
      return true;
    case kLock:  // An exclusive one needs an open for writing.
      in.fixed(2 * kWordBytes + kRangeBytes);
      if (!in.boolean()) return skip(kStateIdBytes + kWordBytes);
      in.fixed(kStateIdBytes + 2 * kWordBytes);
      skip_owner(in);
      return true;
    default:
      return false;
  }
}

bool skip_arguments(Operation4 operation, rpc::XdrReader& in) {
  using enum Operation4;
  switch (operation) {
    case kWrite:
      in.fixed(kStateIdBytes + kOffsetBytes + kWordBytes);
      [[fallthrough]];
    case kLink:
    case kRemove:
    case kRemoveXattr:
      in.opaque(kAnyLength);
      return true;
    case kSetXattr:
      in.u32();
      [[fallthrough]];
    case kRename:
      in.opaque(kAnyLength);
      in.opaque(kAnyLength);
      return true;
    case kOpen:
      read_open_name(in, read_open_purpose(in));
      return true;
    case kOpenAttributes:
      in.u32();
      return true;
    case kCreate:
      read_creation(in);
      return true;
    case kSetAttributes:
      in.fixed(kStateIdBytes);
      skip_attributes(in);
      return true;
    case kAllocate:
    case kDeallocate:
      in.fixed(kStateIdBytes + 2 * kOffsetBytes);
      return true;
    case kClone:
      in.fixed(2 * kStateIdBytes + 3 * kOffsetBytes);
      return true;
    case kCopy:
      in.fixed(2 * kStateIdBytes + 3 * kOffsetBytes + 2 * kWordBytes);
      return in.u32() == 0;  // No other server is the source.
    default:
      CallPlan unused;
      return plan_reading_operation(operation, in, unused) ||
             skip_harmless_operation(operation, in);
  }
}

}  // namespace nfs::proxy
