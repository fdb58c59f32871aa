// Between NFSv4's access control lists and POSIX's, after draft-ietf-nfsv4-acl-mapping.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "nfs/fs/types.h"

namespace nfs::v4 {

// One entry, with the numbers of RFC 8881, 6.2.1.
struct Ace {
  enum class Who : uint8_t { kOwner, kGroup, kEveryone, kNamed };

  // Types.
  static constexpr uint32_t kAllow = 0;
  static constexpr uint32_t kDeny = 1;

  // Flags.
  static constexpr uint32_t kFileInherit = 0x01;
  static constexpr uint32_t kDirectoryInherit = 0x02;
  static constexpr uint32_t kNoPropagateInherit = 0x04;
  static constexpr uint32_t kInheritOnly = 0x08;
  static constexpr uint32_t kIdentifierGroup = 0x40;
  static constexpr uint32_t kInherited = 0x80;

  // Bits of the mask.
  static constexpr uint32_t kReadData = 0x01;
  static constexpr uint32_t kWriteData = 0x02;
  static constexpr uint32_t kAppendData = 0x04;
  static constexpr uint32_t kExecute = 0x20;
  static constexpr uint32_t kDeleteChild = 0x40;
  static constexpr uint32_t kReadAttributes = 0x80;
  static constexpr uint32_t kWriteAttributes = 0x100;
  static constexpr uint32_t kReadAcl = 0x20000;
  static constexpr uint32_t kWriteAcl = 0x40000;
  static constexpr uint32_t kSynchronize = 0x100000;

  uint32_t type = kAllow;
  uint32_t flags = 0;
  uint32_t mask = 0;
  Who who = Who::kOwner;
  uint32_t id = 0;  // kNamed only: a user's, or with kIdentifierGroup a group's.

  bool operator==(const Ace&) const = default;
};

// The entries that the kernel's server shows: at most two for each of POSIX's.
std::vector<Ace> aces_of(const fs::Acls& acls, bool is_directory);

// Lists that let nobody read, write or execute unless `aces` do, whatever groups they are in.
// `defaults` is empty if no entry is inheritable, and `access` if there are only inherit-only ones.
// If no inheritable entry names the owner, new files' owners get what the directory's has, as far
// as no inheritable entry denies it.
//
// None for what POSIX cannot hold: audit and alarm entries, inheritance on a file, and a right that
// only files, only directories or only one generation would inherit.
std::optional<fs::Acls> acls_of(std::span<const Ace> aces, bool is_directory);

}  // namespace nfs::v4
