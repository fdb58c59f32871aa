#include "nfs/v4/wire/attributes.h"

#include "nfs/numbers.h"
#include "nfs/v4/wire/owners.h"

namespace nfs::v4 {
namespace {

using enum Attribute;

constexpr Bitmap kFromUsage{kFilesAvailable, kFilesFree, kFilesTotal,
                            kSpaceAvailable, kSpaceFree, kSpaceTotal};
constexpr Bitmap kFromLimits{kAclSupport, kMaxFileSize,    kMaxLinks,
                             kMaxName,    kCloneBlockSize, kXattrSupport};
constexpr Bitmap kOfFile{kType,     kChange,  kSize,     kFileSystemId,    kHandle, kFileId,
                         kMode,     kLinks,   kOwner,    kGroup,           kDevice, kSpaceUsed,
                         kAccessed, kChanged, kModified, kMountedOnFileId, kAcl,    kListingError};
constexpr Bitmap kOfServer{kSupported,
                           kHandleExpiry,
                           kLinkSupport,
                           kSymlinkSupport,
                           kNamedAttributes,
                           kUniqueHandles,
                           kLeaseTime,
                           kCanSetTime,
                           kCaseInsensitive,
                           kCasePreserving,
                           kChownRestricted,
                           kHomogeneous,
                           kMaxRead,
                           kMaxWrite,
                           kNoTruncation,
                           kTimeDelta,
                           kExclusiveCreateSupport,
                           kChangeType};
constexpr Bitmap kInVersion42 =
    kFromUsage | kFromLimits | kOfFile | kOfServer | kWriteOnlyAttributes;
constexpr Bitmap kInVersion41 =
    kInVersion42.without({kCloneBlockSize, kChangeType, kModeAndUmask, kXattrSupport});

constexpr uint32_t kAllowAndDenyEntries = 0x3;
// Clients may compare change ids for equality, but not rank them (RFC 7862, 12.2.3).
constexpr uint32_t kUnorderedChanges = 4;

void encode_time(rpc::XdrWriter& out, const fs::Time& time) {
  out.u64(static_cast<uint64_t>(time.seconds));
  out.u32(time.nanoseconds);
}

void encode_file_attribute(rpc::XdrWriter& out, Attribute attribute, const fs::Handle& handle,
                           const fs::FileInfo& info, OwnerNames* names) {
  const fs::Attributes& file = info.attributes;
  switch (attribute) {
    case kType:
      return out.u32(number_of(file.type));
    case kChange:
      return out.u64(static_cast<uint64_t>(file.change));
    case kSize:
      return out.u64(file.size_bytes);
    case kFileSystemId:
      out.u64(file.file_system_id);
      return out.u64(0);
    case kListingError:
      return out.u32(0);
    case kAcl:
      return encode_aces(out, aces_of(*info.acls, file.type == fs::FileType::kDirectory), names);
    case kHandle:
      return out.opaque(handle.bytes());
    case kMode:
      return out.u32(file.mode);
    case kLinks:
      return out.u32(file.links);
    case kOwner:
      return encode_owner(out, OwnerKind::kUser, file.uid, names);
    case kGroup:
      return encode_owner(out, OwnerKind::kGroup, file.gid, names);
    case kDevice:
      out.u32(file.device.major_number);
      return out.u32(file.device.minor_number);
    case kSpaceUsed:
      return out.u64(file.used_bytes);
    case kAccessed:
      return encode_time(out, file.accessed);
    case kChanged:
      return encode_time(out, file.changed);
    case kModified:
      return encode_time(out, file.modified);
    default:  // kFileId and kMountedOnFileId.
      return out.u64(file.file_id);
  }
}

void encode_file_system_attribute(rpc::XdrWriter& out, Attribute attribute, const Dialect& dialect,
                                  const fs::FileInfo& info) {
  switch (attribute) {
    case kSupported:
      return dialect.supported().encode(out);
    case kExclusiveCreateSupport:
      return (dialect.supported() & kExclusiveCreateAttributes).encode(out);
    case kLeaseTime:
      return out.u32(static_cast<uint32_t>(dialect.lease / std::chrono::seconds(1)));
    case kMaxRead:
    case kMaxWrite:
      return out.u64(kMaxTransferBytes);
    case kTimeDelta:
      return encode_time(out, {0, 1});
    case kChangeType:
      return out.u32(kUnorderedChanges);
    case kFilesAvailable:
      return out.u64(info.usage->available_files);
    case kFilesFree:
      return out.u64(info.usage->free_files);
    case kFilesTotal:
      return out.u64(info.usage->total_files);
    case kSpaceAvailable:
      return out.u64(info.usage->available_bytes);
    case kSpaceFree:
      return out.u64(info.usage->free_bytes);
    case kSpaceTotal:
      return out.u64(info.usage->total_bytes);
    case kAclSupport:
      return out.u32(info.limits->has_acls ? kAllowAndDenyEntries : 0);
    case kMaxFileSize:
      return out.u64(info.limits->max_file_bytes);
    case kMaxLinks:
      return out.u32(info.limits->max_links);
    case kMaxName:
      return out.u32(info.limits->max_name_bytes);
    case kCloneBlockSize:
      return out.u32(info.limits->clone_block_bytes);
    case kXattrSupport:
      return out.boolean(info.limits->has_xattrs);
    case kHandleExpiry:  // Never.
    case kNamedAttributes:
    case kUniqueHandles:  // A file has one under each export that holds it.
    case kCaseInsensitive:
      return out.boolean(false);
    default:
      return out.boolean(true);
  }
}

}  // namespace

Bitmap Dialect::supported() const { return minor_version >= 2 ? kInVersion42 : kInVersion41; }

fs::AttributeMask mask_for(const Bitmap& wanted) {
  return (wanted.has_any_of(kFromUsage) ? fs::kWithUsage : 0) |
         (wanted.has_any_of(kFromLimits) ? fs::kWithLimits : 0) |
         (wanted.has(kAcl) ? fs::kWithAcls : 0);
}

void encode_attributes(rpc::XdrWriter& out, const Bitmap& wanted, const Dialect& dialect,
                       const fs::Handle& handle, const fs::FileInfo& info) {
  Bitmap given = (wanted & dialect.supported()).without(kWriteOnlyAttributes);
  if (!info.usage) given = given.without(kFromUsage);
  if (!info.limits) given = given.without(kFromLimits);
  if (!info.acls) given = given.without({kAcl});
  given.encode(out);

  const size_t length_position = out.size();
  out.u32(0);
  given.for_each([&](Attribute attribute) {
    if (kOfFile.has(attribute)) {
      return encode_file_attribute(out, attribute, handle, info, dialect.owner_names);
    }
    encode_file_system_attribute(out, attribute, dialect, info);
  });
  out.overwrite_u32(length_position,
                    static_cast<uint32_t>(out.size() - length_position - kWordBytes));
}

void encode_change(rpc::XdrWriter& out, const fs::Change& change) {
  out.boolean(change.atomic);
  for (const std::optional<fs::Attributes>* side : {&change.before, &change.after}) {
    out.u64(*side ? static_cast<uint64_t>((*side)->change) : 0);
  }
}

// The wire has them in the same order, from 1.
uint32_t number_of(fs::FileType type) { return static_cast<uint32_t>(type) + 1; }

std::optional<fs::FileType> file_type_of(uint32_t number) {
  if (number == 0 || number > number_of(fs::FileType::kFifo)) return std::nullopt;
  return static_cast<fs::FileType>(number - 1);
}

}  // namespace nfs::v4
