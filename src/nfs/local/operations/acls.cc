#include "nfs/local/operations/acls.h"

#include <endian.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#include <cstring>

#include "nfs/local/local_file_system.h"
#include "nfs/local/operations/admitted_file.h"
#include "nfs/local/operations/edit.h"
#include "nfs/local/posix/acl_names.h"
#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/errors.h"

namespace nfs::local {
namespace {

using Tag = fs::AclEntry::Tag;

constexpr size_t kMaxAclEntries = 1024;  // All that NFSACL carries.

constexpr size_t acl_bytes(size_t entries) {
  return sizeof(posix_acl_xattr_header) + entries * sizeof(posix_acl_xattr_entry);
}

bool has_id(Tag tag) { return tag == Tag::kUser || tag == Tag::kGroup; }

// Empty if there is none.
fs::Result<fs::Acl> read_acl(const CachedFile& file, const char* name) {
  std::array<std::byte, acl_bytes(kMaxAclEntries)> value;
  const ssize_t size = ::getxattr(ProcPath(file.fd()).c_str(), name, value.data(), value.size());
  if (size < 0 && errno != ENODATA && errno != EOPNOTSUPP) return last_failure();
  fs::Acl acl;
  while (static_cast<ssize_t>(acl_bytes(acl.size() + 1)) <= size) {
    posix_acl_xattr_entry entry{};
    std::memcpy(&entry, &value[acl_bytes(acl.size())], sizeof entry);
    const Tag tag{le16toh(entry.e_tag)};
    acl.push_back({tag, le16toh(entry.e_perm), has_id(tag) ? le32toh(entry.e_id) : 0});
  }
  return acl;
}

// The kernel wants the entries in order, and judges the rest.
std::vector<std::byte> encode_acl(fs::Acl acl) {
  std::sort(acl.begin(), acl.end(), [](const fs::AclEntry& left, const fs::AclEntry& right) {
    return std::pair(left.tag, left.id) < std::pair(right.tag, right.id);
  });
  std::vector<std::byte> value(acl_bytes(acl.size()));
  const posix_acl_xattr_header header{htole32(POSIX_ACL_XATTR_VERSION)};
  std::memcpy(value.data(), &header, sizeof header);
  for (size_t index = 0; index < acl.size(); ++index) {
    const fs::AclEntry& from = acl[index];
    const posix_acl_xattr_entry entry{htole16(static_cast<uint16_t>(from.tag)),
                                      htole16(from.permissions),
                                      htole32(has_id(from.tag) ? from.id : UINT32_MAX)};
    std::memcpy(&value[acl_bytes(index)], &entry, sizeof entry);
  }
  return value;
}

fs::Result<void> write_acl(const CachedFile& file, const char* name, const fs::Acl* acl) {
  if (acl == nullptr) return {};
  if (acl->size() > kMaxAclEntries) return fs::Failure::kInvalid;
  const ProcPath path(file.fd());
  if (acl->empty()) {
    if (::removexattr(path.c_str(), name) == 0 || errno == ENODATA) return {};
    return last_failure();
  }
  const std::vector<std::byte> value = encode_acl(*acl);
  return checked(::setxattr(path.c_str(), name, value.data(), value.size(), 0));
}

fs::Result<fs::Attributes> write_acls(AdmittedFile& file, const fs::Acl* access,
                                      const fs::Acl* defaults) {
  fs::Change change;
  Edit edit(file, change);
  if (auto begun = edit.begin(); !begun) return begun.error();
  const auto written = file.admission.user.act([&] {
    const std::lock_guard lock(edit.cached().attribute_mutex());
    auto first = write_acl(edit.cached(), kAccessAclName, access);
    return first ? write_acl(edit.cached(), kDefaultAclName, defaults) : first;
  });
  if (!written) return written.error();
  if (auto committed = edit.commit(); !committed) return committed.error();
  if (change.after) return *change.after;
  return attributes_of(file.admission, edit.cached());  // Setting the lists again does no harm.
}

}  // namespace

fs::Acl acl_from_mode(uint32_t mode) {
  const auto bits = [&](int shift) { return static_cast<uint16_t>(mode >> shift & S_IRWXO); };
  return {{Tag::kOwner, bits(6)}, {Tag::kOwningGroup, bits(3)}, {Tag::kOther, bits(0)}};
}

fs::Result<fs::Acls> read_acls(const FoundFile& file) {
  auto access = read_acl(*file.cached, kAccessAclName);
  if (!access) return access.error();
  fs::Acls acls{.access = std::move(*access)};
  if (acls.access.empty()) acls.access = acl_from_mode(file.attributes.mode);
  if (file.attributes.type == fs::FileType::kDirectory) {
    auto defaults = read_acl(*file.cached, kDefaultAclName);
    if (!defaults) return defaults.error();
    acls.defaults = std::move(*defaults);
  }
  return acls;
}

LocalFileSystem::Async<fs::Attributes> LocalFileSystem::set_acls(const fs::FileRef& file,
                                                                 const fs::Acl* access,
                                                                 const fs::Acl* defaults) {
  AdmittedFile& admitted = AdmittedFile::of(file);
  return run(admitted.admission, Work::kLong,
             [&admitted, access, defaults] { return write_acls(admitted, access, defaults); });
}

}  // namespace nfs::local
