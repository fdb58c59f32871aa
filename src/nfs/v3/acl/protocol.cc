#include "nfs/v3/acl/protocol.h"

#include <bit>

#include "nfs/v3/arguments.h"

namespace nfs::v3::acl {
namespace {

using Tag = fs::AclEntry::Tag;

constexpr uint32_t kDefaultListFlag = 0x1000;
constexpr uint32_t kPermissionBits = 07;

// Places in a sorted list that says no more than a mode does. On the wire it always has a mask,
// equal to the owning group's entry; Linux stores it without one.
constexpr size_t kMinimalEntries = 3;
constexpr size_t kMinimalGroupIndex = 1;
constexpr size_t kMinimalMaskIndex = 2;

fs::Acl with_mask(fs::Acl list) {
  if (list.size() == kMinimalEntries) {
    const fs::AclEntry mask{Tag::kMask, list[kMinimalGroupIndex].permissions};
    list.insert(list.begin() + kMinimalMaskIndex, mask);
  }
  return list;
}

void drop_needless_mask(fs::Acl& list) {
  if (list.size() == kMinimalEntries + 1 && list[kMinimalMaskIndex].tag == Tag::kMask &&
      list[kMinimalMaskIndex].permissions == list[kMinimalGroupIndex].permissions) {
    list.erase(list.begin() + kMinimalMaskIndex);
  }
}

fs::AclEntry decode_entry(rpc::XdrReader& in) {
  const uint32_t type = in.u32() & ~kDefaultListFlag;
  const uint32_t id = in.u32();
  const uint32_t permissions = in.u32();
  if (!std::has_single_bit(type) || type > static_cast<uint32_t>(Tag::kOther)) in.fail();
  const auto tag = static_cast<Tag>(type);
  // Solaris sets further bits in masks.
  if (permissions > kPermissionBits && tag != Tag::kMask) in.fail();
  return {.tag = tag,
          .permissions = static_cast<uint16_t>(permissions & kPermissionBits),
          .id = tag == Tag::kUser || tag == Tag::kGroup ? id : 0};
}

fs::Acl decode_list(rpc::XdrReader& in, bool has_entries) {
  const uint32_t stated_count = in.u32_up_to(kMaxEntries);
  const uint32_t count = in.u32_up_to(kMaxEntries);
  // Taking a count without its entries for an empty list would remove the file's.
  if (has_entries && count != stated_count) in.fail();
  fs::Acl list;
  while (list.size() < count && in.ok()) list.push_back(decode_entry(in));
  std::sort(list.begin(), list.end(), [](const fs::AclEntry& left, const fs::AclEntry& right) {
    return std::pair(left.tag, left.id) < std::pair(right.tag, right.id);
  });
  drop_needless_mask(list);
  return list;
}

uint32_t id_on_wire(const fs::AclEntry& entry, const fs::Attributes& file) {
  if (entry.tag == Tag::kOwner) return file.uid;
  if (entry.tag == Tag::kOwningGroup) return file.gid;
  return entry.tag == Tag::kUser || entry.tag == Tag::kGroup ? entry.id : 0;
}

void encode_list(rpc::XdrWriter& out, const fs::Acl& stored, const fs::Attributes& file,
                 uint32_t flag, bool count_wanted, bool entries_wanted) {
  const fs::Acl list = with_mask(stored);
  const auto count = static_cast<uint32_t>(list.size());
  out.u32(count_wanted || entries_wanted ? count : 0);
  out.u32(entries_wanted ? count : 0);
  if (!entries_wanted) return;
  for (const fs::AclEntry& entry : list) {
    out.u32(static_cast<uint32_t>(entry.tag) | flag);
    out.u32(id_on_wire(entry, file));
    out.u32(entry.permissions);
  }
}

}  // namespace

GetaclArguments decode_getacl(rpc::XdrReader& in) {
  return {.file = decode_handle(in), .parts = in.u32()};
}

SetaclArguments decode_setacl(rpc::XdrReader& in) {
  SetaclArguments arguments{.file = decode_handle(in), .parts = in.u32_up_to(kAllParts)};
  arguments.access = decode_list(in, (arguments.parts & kAccessEntries) != 0);
  arguments.defaults = decode_list(in, (arguments.parts & kDefaultEntries) != 0);
  return arguments;
}

bool fits(const fs::Acls& acls) {
  return acls.access.size() <= kMaxEntries && acls.defaults.size() <= kMaxEntries;
}

void encode_acls(rpc::XdrWriter& out, const fs::Acls& acls, const fs::Attributes& file,
                 Parts parts) {
  const auto has = [parts](Parts part) { return (parts & part) != 0; };
  out.u32(parts);
  encode_list(out, acls.access, file, 0, has(kAccessCount), has(kAccessEntries));
  encode_list(out, acls.defaults, file, kDefaultListFlag, has(kDefaultCount), has(kDefaultEntries));
}

}  // namespace nfs::v3::acl
