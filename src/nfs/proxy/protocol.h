// The few numbers and sizes of NFSv4 that a forwarder needs (RFC 7530, RFC 8881, RFC 7862).
#pragma once

#include <cstddef>
#include <cstdint>

#include "nfs/numbers.h"

namespace nfs::proxy {

inline constexpr uint32_t kNullProcedure = 0;
inline constexpr uint32_t kCompoundProcedure = 1;

inline constexpr size_t kStateIdBytes = 16;
inline constexpr size_t kSessionIdBytes = 16;
inline constexpr size_t kOffsetBytes = 8;
inline constexpr size_t kMaxHandleBytes = 128;
inline constexpr size_t kSequenceArgumentBytes = 32;
inline constexpr size_t kSequenceResultBytes = 36;
inline constexpr size_t kAnyLength = UINT32_MAX;

// Bits of the first word of an attribute mask.
inline constexpr uint32_t kMaxReadAttribute = 1U << 30;
inline constexpr uint32_t kMaxWriteAttribute = 1U << 31;

enum class Operation4 : uint32_t {
  kAccess = 3,
  kClose = 4,
  kCommit = 5,
  kCreate = 6,
  kPurgeDelegations = 7,
  kReturnDelegation = 8,
  kGetAttributes = 9,
  kGetHandle = 10,
  kLink = 11,
  kLock = 12,
  kTestLock = 13,
  kUnlock = 14,
  kLookUp = 15,
  kLookUpParent = 16,
  kVerifyDifferent = 17,
  kOpen = 18,
  kOpenAttributes = 19,
  kConfirmOpen = 20,
  kDowngradeOpen = 21,
  kPutHandle = 22,
  kPutPublicHandle = 23,
  kPutRootHandle = 24,
  kRead = 25,
  kReadDirectory = 26,
  kReadLink = 27,
  kRemove = 28,
  kRename = 29,
  kRenew = 30,
  kRestoreHandle = 31,
  kSaveHandle = 32,
  kSecurityInfo = 33,
  kSetAttributes = 34,
  kSetClientId = 35,
  kConfirmClientId = 36,
  kVerify = 37,
  kWrite = 38,
  kReleaseLockOwner = 39,
  kControlBackchannel = 40,
  kBindConnection = 41,
  kExchangeId = 42,
  kCreateSession = 43,
  kDestroySession = 44,
  kFreeStateId = 45,
  kCommitLayout = 49,
  kGetLayout = 50,
  kSecurityInfoNoName = 52,
  kSequence = 53,
  kTestStateIds = 55,
  kDestroyClientId = 57,
  kReclaimComplete = 58,
  kAllocate = 59,
  kCopy = 60,
  kDeallocate = 62,
  kAdvise = 63,
  kReadPlus = 68,
  kSeek = 69,
  kWriteSame = 70,
  kClone = 71,
  kGetXattr = 72,
  kSetXattr = 73,
  kListXattrs = 74,
  kRemoveXattr = 75,
  kIllegal = 10044,
};

// Those below 10000 are NFSv3's too.
enum class NfsStatus : uint32_t {
  kOk = 0,
  kNotPermitted = 1,
  kNotFound = 2,
  kAccessDenied = 13,
  kNotDirectory = 20,
  kReadOnly = 30,
  kStale = 70,
  kNotSupported = 10004,
  kDelay = 10008,
  kWrongSecurity = 10016,
  kBadXdr = 10036,
  kIllegalOperation = 10044,
  kNoLayout = 10059,
  kRequestTooBig = 10065,
  kReplyTooBig = 10066,
  kTooManyOperations = 10070,
};

}  // namespace nfs::proxy
