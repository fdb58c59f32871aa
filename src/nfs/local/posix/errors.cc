#include "nfs/local/posix/errors.h"

namespace nfs::local {

fs::Failure failure_of(int code) {
  using enum fs::Failure;
  switch (code) {
    case EPERM:
      return kNotPermitted;
    case ENOENT:
      return kNotFound;
    case ENXIO:
    case ENODEV:
      return kNoDevice;
    case EACCES:
    case EBUSY:  // A mount point.
      return kAccessDenied;
    case EEXIST:
      return kExists;
    case EXDEV:
      return kCrossDevice;
    case ENOTDIR:
      return kNotDirectory;
    case EISDIR:
      return kIsDirectory;
    case EINVAL:
      return kInvalid;
    case EFBIG:
    case E2BIG:
      return kTooLarge;
    case ENOSPC:
      return kNoSpace;
    case EROFS:
      return kReadOnly;
    case EMLINK:
      return kTooManyLinks;
    case ENAMETOOLONG:
      return kNameTooLong;
    case ENOTEMPTY:
      return kNotEmpty;
    case EDQUOT:
      return kQuota;
    case ESTALE:
      return kStale;
    case EOPNOTSUPP:
      return kNotSupported;
    case EAGAIN:
    case EINTR:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case ETIMEDOUT:
      return kTryLater;
    default:
      return kIo;
  }
}

fs::Result<void> checked(long status) {
  if (status < 0) return last_failure();
  return {};
}

}  // namespace nfs::local
