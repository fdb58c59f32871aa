#include "nfs/v4/wire/status.h"

namespace nfs::v4 {

Status status_of(fs::Failure failure) {
  using enum fs::Failure;
  switch (failure) {
    case kNotPermitted:
      return Status::kNotPermitted;
    case kNotFound:
      return Status::kNotFound;
    case kIo:
      return Status::kIo;
    case kAccessDenied:
      return Status::kAccessDenied;
    case kExists:
      return Status::kExists;
    case kCrossDevice:
      return Status::kCrossDevice;
    case kNotDirectory:
      return Status::kNotDirectory;
    case kIsDirectory:
      return Status::kIsDirectory;
    case kWrongType:
      return Status::kWrongType;
    case kInvalid:
      return Status::kInvalid;
    case kBadName:
      return Status::kBadName;
    case kTooLarge:
      return Status::kTooLarge;
    case kNoSpace:
      return Status::kNoSpace;
    case kReadOnly:
      return Status::kReadOnly;
    case kTooManyLinks:
      return Status::kTooManyLinks;
    case kNameTooLong:
      return Status::kNameTooLong;
    case kNotEmpty:
      return Status::kNotEmpty;
    case kQuota:
      return Status::kQuota;
    case kStale:
      return Status::kStale;
    case kBadHandle:
      return Status::kBadHandle;
    case kBadCookie:
      return Status::kBadCookie;
    case kNotSupported:
      return Status::kNotSupported;
    case kBadType:
      return Status::kBadType;
    case kNoDevice:
    case kPastEnd:
      return Status::kNoDevice;
    case kIsSymlink:
    case kSymlinkNotDirectory:
      return Status::kSymlink;
    case kGuardMismatch:
      return Status::kNotSame;
    case kShareDenied:
      return Status::kLocked;  // OPEN has a status of its own for this.
    case kTryLater:
      return Status::kDelay;
    case kWrongSecurity:
      return Status::kWrongSecurity;
    case kNoAttribute:
      return Status::kNoXattr;
    case kAttributeTooLarge:
      return Status::kXattrTooBig;
  }
  return Status::kServerFault;
}

}  // namespace nfs::v4
