// The extended attributes in which Linux keeps POSIX access control lists.
#pragma once

namespace nfs::local {

inline constexpr const char* kAccessAclName = "system.posix_acl_access";
inline constexpr const char* kDefaultAclName = "system.posix_acl_default";

}  // namespace nfs::local
