// The results of NFSv4 operations (RFC 8881, 15.1; RFC 8276, 8.3).
#pragma once

#include <cstdint>

#include "nfs/fs/types.h"

namespace nfs::v4 {

enum class Status : uint32_t {
  kOk = 0,
  kNotPermitted = 1,
  kNotFound = 2,
  kIo = 5,
  kNoDevice = 6,
  kAccessDenied = 13,
  kExists = 17,
  kCrossDevice = 18,
  kNotDirectory = 20,
  kIsDirectory = 21,
  kInvalid = 22,
  kTooLarge = 27,
  kNoSpace = 28,
  kReadOnly = 30,
  kTooManyLinks = 31,
  kNameTooLong = 63,
  kNotEmpty = 66,
  kQuota = 69,
  kStale = 70,
  kBadHandle = 10001,
  kBadCookie = 10003,
  kNotSupported = 10004,
  kTooSmall = 10005,
  kServerFault = 10006,
  kBadType = 10007,
  kDelay = 10008,
  kSame = 10009,
  kDenied = 10010,
  kLocked = 10012,
  kGrace = 10013,
  kShareDenied = 10015,
  kWrongSecurity = 10016,
  kClientIdInUse = 10017,
  kNoFileHandle = 10020,
  kMinorVersionMismatch = 10021,
  kStaleClientId = 10022,
  kOldStateid = 10024,
  kBadStateid = 10025,
  kNotSame = 10027,
  kSymlink = 10029,
  kAttributeNotSupported = 10032,
  kNoGrace = 10033,
  kBadXdr = 10036,
  kLocksHeld = 10037,
  kOpenMode = 10038,
  kBadOwner = 10039,
  kBadCharacter = 10040,
  kBadName = 10041,
  kBadRange = 10042,
  kIllegalOperation = 10044,
  kDeadlock = 10045,
  kBadSession = 10052,
  kBadSlot = 10053,
  kCompleteAlready = 10054,
  kConnectionNotBound = 10055,
  kMisordered = 10063,
  kSequencePosition = 10064,
  kRequestTooBig = 10065,
  kReplyTooBig = 10066,
  kReplyTooBigToCache = 10067,
  kRetryUncached = 10068,
  kTooManyOperations = 10070,
  kNotInSession = 10071,
  kClientIdBusy = 10074,
  kFalseRetry = 10076,
  kEncryptionUnsupported = 10079,
  kNotOnlyOperation = 10081,
  kWrongCredentials = 10082,
  kWrongType = 10083,
  kDelegationRevoked = 10087,
  kUnionNotSupported = 10090,
  kNoXattr = 10095,
  kXattrTooBig = 10096,
};

template <class T>
using Result = io::Result<T, Status>;

Status status_of(fs::Failure failure);

template <class T>
Status status_of(const fs::Result<T>& result) {
  return result ? Status::kOk : status_of(result.error());
}

}  // namespace nfs::v4
