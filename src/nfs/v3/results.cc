#include "nfs/v3/results.h"

namespace nfs::v3 {
namespace {

uint32_t high_word(uint64_t value) { return static_cast<uint32_t>(value >> 32); }
uint32_t low_word(uint64_t value) { return static_cast<uint32_t>(value); }

void encode_time(rpc::XdrWriter& out, const fs::Time& time) {
  out.u32(low_word(time.seconds));
  out.u32(time.nanoseconds);
}

}  // namespace

Status status_of(fs::Failure failure) {
  switch (failure) {
      // clang-format off
    case fs::Failure::kNotPermitted:  return Status::kPerm;
    case fs::Failure::kNoAttribute:
    case fs::Failure::kNotFound:      return Status::kNoEnt;
    case fs::Failure::kIo:            return Status::kIo;
    case fs::Failure::kPastEnd:
    case fs::Failure::kNoDevice:      return Status::kNxIo;
    case fs::Failure::kBadName:
    case fs::Failure::kShareDenied:
    case fs::Failure::kAccessDenied:  return Status::kAcces;
    case fs::Failure::kWrongSecurity: return Status::kWrongSecurity;
    case fs::Failure::kExists:        return Status::kExist;
    case fs::Failure::kCrossDevice:   return Status::kXDev;
    case fs::Failure::kSymlinkNotDirectory:
    case fs::Failure::kNotDirectory:  return Status::kNotDir;
    case fs::Failure::kIsDirectory:   return Status::kIsDir;
    case fs::Failure::kIsSymlink:
    case fs::Failure::kWrongType:
    case fs::Failure::kInvalid:       return Status::kInval;
    case fs::Failure::kAttributeTooLarge:
    case fs::Failure::kTooLarge:      return Status::kFBig;
    case fs::Failure::kNoSpace:       return Status::kNoSpc;
    case fs::Failure::kReadOnly:      return Status::kRoFs;
    case fs::Failure::kTooManyLinks:  return Status::kMLink;
    case fs::Failure::kNameTooLong:   return Status::kNameTooLong;
    case fs::Failure::kNotEmpty:      return Status::kNotEmpty;
    case fs::Failure::kQuota:         return Status::kDQuot;
    case fs::Failure::kStale:         return Status::kStale;
    case fs::Failure::kBadHandle:     return Status::kBadHandle;
    case fs::Failure::kGuardMismatch: return Status::kNotSync;
    case fs::Failure::kBadCookie:     return Status::kBadCookie;
    case fs::Failure::kNotSupported:  return Status::kNotSupp;
    case fs::Failure::kBadType:       return Status::kBadType;
    case fs::Failure::kTryLater:      return Status::kJukebox;
      // clang-format on
  }
  return Status::kServerFault;
}

void encode_attributes(rpc::XdrWriter& out, const fs::Attributes& attributes) {
  const size_t position = out.size();
  out.extend(kAttributes3Bytes);
  overwrite_attributes(out, position, attributes);
}

void overwrite_attributes(rpc::XdrWriter& out, size_t position, const fs::Attributes& attributes) {
  const auto put = [&](uint32_t word) {
    out.overwrite_u32(position, word);
    position += kWordBytes;
  };
  const auto put_pair = [&](uint32_t first, uint32_t second) {
    put(first);
    put(second);
  };
  const auto put_wide = [&](uint64_t value) { put_pair(high_word(value), low_word(value)); };
  const auto put_time = [&](fs::Time time) { put_pair(low_word(time.seconds), time.nanoseconds); };

  put(static_cast<uint32_t>(attributes.type) + 1);
  put(attributes.mode);
  put(attributes.links);
  put_pair(attributes.uid, attributes.gid);
  put_wide(attributes.size_bytes);
  put_wide(attributes.used_bytes);
  put_pair(attributes.device.major_number, attributes.device.minor_number);
  put_wide(attributes.file_system_id);
  put_wide(attributes.file_id);
  put_time(attributes.accessed);
  put_time(attributes.modified);
  put_time(attributes.changed);
}

void encode_post_op(rpc::XdrWriter& out, const fs::Attributes* attributes) {
  out.boolean(attributes != nullptr);
  if (attributes != nullptr) encode_attributes(out, *attributes);
}

void encode_change(rpc::XdrWriter& out, const fs::Change& change) {
  out.boolean(change.atomic);
  if (change.atomic) {
    out.u64(change.before->size_bytes);
    encode_time(out, change.before->modified);
    encode_time(out, change.before->changed);
  }
  encode_post_op(out, change.after);
}

rpc::Status refuse(rpc::XdrWriter& out, fs::Failure failure, FailureBody body) {
  encode_status(out, status_of(failure));
  for (int word = 0; word < static_cast<int>(body); ++word) out.boolean(false);
  return rpc::Status::kSuccess;
}

}  // namespace nfs::v3
