#include "nfs/v4/wire/new_attributes.h"

#include <sys/stat.h>

namespace nfs::v4 {
namespace {

constexpr Bitmap kSettableAttributes = kExclusiveCreateAttributes | kWriteOnlyAttributes;

fs::NewTime decode_new_time(rpc::XdrReader& in) {
  if (!in.boolean()) return {fs::NewTime::How::kNow};
  return {fs::NewTime::How::kGiven, {static_cast<int64_t>(in.u64()), in.u32()}};
}

template <class T, class Into>
Status store(Result<T> decoded, Into& into) {
  if (!decoded) return decoded.error();
  into = std::move(*decoded);
  return Status::kOk;
}

Status decode_new_value(rpc::XdrReader& in, Attribute attribute, NewAttributes& wanted,
                        OwnerNames* names) {
  fs::NewAttributes& values = wanted.values;
  switch (attribute) {
    case Attribute::kSize:
      values.size_bytes = in.u64();
      return Status::kOk;
    case Attribute::kAcl:
      return store(decode_aces(in, names), wanted.aces);
    case Attribute::kOwner:
      return store(decode_owner(in, OwnerKind::kUser, names), values.uid);
    case Attribute::kGroup:
      return store(decode_owner(in, OwnerKind::kGroup, names), values.gid);
    case Attribute::kSetAccessed:
      values.accessed = decode_new_time(in);
      return Status::kOk;
    case Attribute::kSetModified:
      values.modified = decode_new_time(in);
      return Status::kOk;
    default:  // kMode or kModeAndUmask, and not both.
      if (values.mode) return Status::kInvalid;
      values.mode = in.u32() & ALLPERMS;
      if (attribute == Attribute::kModeAndUmask) wanted.umask = in.u32();
      return wanted.umask <= ACCESSPERMS ? Status::kOk : Status::kInvalid;
  }
}

}  // namespace

Result<NewAttributes> decode_new_attributes(rpc::XdrReader& in, const Dialect& dialect) {
  NewAttributes wanted{.given = Bitmap::decode(in)};
  rpc::XdrReader values(in.opaque(rpc::kMaxMessageBytes));
  if (!in.ok()) return Status::kBadXdr;
  if (!wanted.given.is_within(dialect.supported())) return Status::kAttributeNotSupported;
  if (!wanted.given.is_within(kSettableAttributes)) return Status::kInvalid;

  OwnerNames* const names = dialect.owner_names;
  Status status = Status::kOk;
  wanted.given.for_each([&](Attribute attribute) {
    if (status == Status::kOk) status = decode_new_value(values, attribute, wanted, names);
  });
  if (!values.ok()) return Status::kBadXdr;
  if (status != Status::kOk) return status;
  if (values.remaining() > 0) return Status::kBadXdr;
  if (names != nullptr && names->lacks_any()) return Status::kDelay;
  return wanted;
}

}  // namespace nfs::v4
