#include "nfs/v4/acl_mapping.h"

#include <map>

namespace nfs::v4 {
namespace {

using AclTag = fs::AclEntry::Tag;

constexpr uint32_t kInheritedByAll = Ace::kFileInherit | Ace::kDirectoryInherit;

// The bits of a mask that each of POSIX's permissions stands for: execute, write and read.
std::array<uint32_t, 3> bits_of_permissions(bool is_directory) {
  const uint32_t write = Ace::kWriteData | Ace::kAppendData;
  return {Ace::kExecute, is_directory ? write | Ace::kDeleteChild : write, Ace::kReadData};
}

uint32_t ace_mask_of(unsigned permissions, bool is_directory) {
  uint32_t mask = 0;
  for (const uint32_t bits : bits_of_permissions(is_directory)) {
    if ((permissions & 1) != 0) mask |= bits;
    permissions >>= 1;
  }
  return mask;
}

uint16_t permissions_within(uint32_t mask, bool is_directory) {
  unsigned permissions = 0;
  unsigned permission = 1;
  for (const uint32_t bits : bits_of_permissions(is_directory)) {
    if ((mask & bits) == bits) permissions |= permission;
    permission <<= 1;
  }
  return static_cast<uint16_t>(permissions);
}

// An entry for the same people as `entry`, with no rights yet.
Ace ace_for(const fs::AclEntry& entry, uint32_t flags) {
  if (entry.tag == AclTag::kOwner) return {.flags = flags, .who = Ace::Who::kOwner};
  if (entry.tag == AclTag::kOwningGroup) return {.flags = flags, .who = Ace::Who::kGroup};
  if (entry.tag == AclTag::kOther) return {.flags = flags, .who = Ace::Who::kEveryone};
  if (entry.tag == AclTag::kGroup) flags |= Ace::kIdentifierGroup;
  return {.flags = flags, .who = Ace::Who::kNamed, .id = entry.id};
}

// POSIX tries these classes in turn, and the first that somebody is in decides.
struct AclClasses {
  explicit AclClasses(const fs::Acl& acl) {
    const auto mask = std::find_if(acl.begin(), acl.end(), [](const fs::AclEntry& entry) {
      return entry.tag == AclTag::kMask;
    });
    for (fs::AclEntry entry : acl) {
      if (entry.tag == AclTag::kOwner) {
        owner.push_back(entry);
      } else if (entry.tag == AclTag::kOther) {
        other.push_back(entry);
      } else if (entry.tag != AclTag::kMask) {
        if (mask != acl.end()) entry.permissions &= mask->permissions;
        (entry.tag == AclTag::kUser ? users : groups).push_back(entry);
      }
    }
  }

  fs::Acl owner;
  fs::Acl users;
  fs::Acl groups;
  fs::Acl other;
};

uint16_t permissions_in(const fs::Acl& entries) {
  uint16_t permissions = 0;
  for (const fs::AclEntry& entry : entries) permissions |= entry.permissions;
  return permissions;
}

void append_aces(const fs::Acl& acl, uint32_t flags, bool is_directory, std::vector<Ace>& aces) {
  const auto allow = [&](const fs::AclEntry& entry) {
    Ace& ace = aces.emplace_back(ace_for(entry, flags));
    ace.mask = ace_mask_of(entry.permissions, is_directory) | Ace::kReadAttributes | Ace::kReadAcl |
               Ace::kSynchronize;
    if (entry.tag == AclTag::kOwner) ace.mask |= Ace::kWriteAttributes | Ace::kWriteAcl;
  };
  // NFSv4 goes on to later entries, so what they allow has to be denied first.
  const auto deny = [&](const fs::AclEntry& entry, unsigned allowed_later) {
    const uint32_t mask = ace_mask_of(allowed_later & ~entry.permissions, is_directory);
    if (mask == 0) return;
    Ace& ace = aces.emplace_back(ace_for(entry, flags));
    ace.type = Ace::kDeny;
    ace.mask = mask;
  };

  const AclClasses classes(acl);
  const unsigned after_groups = permissions_in(classes.other);
  const unsigned after_users = after_groups | permissions_in(classes.groups);
  for (const fs::AclEntry& entry : classes.owner) {
    deny(entry, after_users | permissions_in(classes.users));
    allow(entry);
  }
  for (const fs::AclEntry& entry : classes.users) {
    deny(entry, after_users);
    allow(entry);
  }
  // A member of several groups has the rights of each.
  for (const fs::AclEntry& entry : classes.groups) allow(entry);
  for (const fs::AclEntry& entry : classes.groups) deny(entry, after_groups);
  for (const fs::AclEntry& entry : classes.other) allow(entry);
}

// Finds, for each POSIX entry, the rights that everybody whom it covers is sure to have.
class PosixAclBuilder {
 public:
  explicit PosixAclBuilder(bool is_directory) : is_directory_(is_directory) {}

  void add(const Ace& ace) {
    is_empty_ = false;
    const Verdict said = ace.type == Ace::kAllow ? Verdict{ace.mask, 0} : Verdict{0, ace.mask};
    if (ace.who == Ace::Who::kOwner) {
      names_owner_ = true;
      owner_.extend(said);
    } else if (ace.who == Ace::Who::kEveryone) {
      for (Verdict* verdict : {&owner_, &in_any_group_, &other_}) verdict->extend(said);
    } else {
      const Subject subject = subject_of(ace);
      Verdict& verdict = users_and_groups_[subject];
      verdict.extend(in_any_group_);
      verdict.extend(said);
      // The owner may be this user, and anybody who has an entry may be in this group.
      const Verdict denial{0, verdict.denied};
      owner_.extend(denial);
      if (subject.first != AclTag::kUser) in_any_group_.extend(denial);
    }
  }

  // A default list must have an entry for the owner, who could not use new files if it gave
  // nothing.
  void complete_owner_from(const PosixAclBuilder& access) {
    if (!names_owner_) owner_.extend({access.owner_.allowed, 0});
  }

  bool is_empty() const { return is_empty_; }

  fs::Acl build() const {
    fs::Acl acl{{AclTag::kOwner, permissions_of(owner_)}};
    uint16_t mask = 0;
    for (auto [subject, verdict] : users_and_groups_) {
      verdict.extend(in_any_group_);
      acl.push_back({subject.first, permissions_of(verdict), subject.second});
      mask |= acl.back().permissions;
    }
    const uint16_t other = permissions_of(other_);
    // Linux ignores a list whose mask is empty, and those whom it names would count as others.
    if (users_and_groups_.size() > 1) acl.push_back({AclTag::kMask, mask != 0 ? mask : other});
    acl.push_back({AclTag::kOther, other});
    return acl;
  }

 private:
  using Subject = std::pair<AclTag, uint32_t>;

  // The first entry to mention a bit decides it.
  struct Verdict {
    void extend(const Verdict& later) {
      const uint32_t undecided = ~(allowed | denied);
      allowed |= later.allowed & undecided;
      denied |= later.denied & undecided;
    }

    uint32_t allowed;
    uint32_t denied;
  };

  static Subject subject_of(const Ace& ace) {
    if (ace.who == Ace::Who::kGroup) return {AclTag::kOwningGroup, 0};
    return {(ace.flags & Ace::kIdentifierGroup) != 0 ? AclTag::kGroup : AclTag::kUser, ace.id};
  }

  uint16_t permissions_of(const Verdict& verdict) const {
    return permissions_within(verdict.allowed, is_directory_);
  }

  const bool is_directory_;
  bool is_empty_ = true;
  bool names_owner_ = false;
  Verdict owner_{};
  Verdict other_{};
  // For somebody of whom nothing is known. Each user's and group's verdict catches up with it
  // before it is used, so that an entry costs the same however many there are.
  Verdict in_any_group_{};
  std::map<Subject, Verdict> users_and_groups_{{{AclTag::kOwningGroup, 0}, Verdict{}}};
};

bool fits_posix(const Ace& ace, bool is_directory) {
  constexpr uint32_t kInheritance = kInheritedByAll | Ace::kNoPropagateInherit | Ace::kInheritOnly;
  if (ace.type != Ace::kAllow && ace.type != Ace::kDeny) return false;
  if ((ace.flags & ~(kInheritance | Ace::kIdentifierGroup | Ace::kInherited)) != 0) return false;
  if ((ace.flags & kInheritance) == 0) return true;
  if (!is_directory || (ace.flags & kInheritedByAll) == 0) return false;
  // A default list reaches everything below, which only a denial may do unasked (RFC 8881,
  // 6.2.1.4.1, lets a server refuse the rest).
  return ace.type == Ace::kDeny ||
         (ace.flags & (kInheritedByAll | Ace::kNoPropagateInherit)) == kInheritedByAll;
}

}  // namespace

std::vector<Ace> aces_of(const fs::Acls& acls, bool is_directory) {
  std::vector<Ace> aces;
  append_aces(acls.access, 0, is_directory, aces);
  append_aces(acls.defaults, kInheritedByAll | Ace::kInheritOnly, is_directory, aces);
  return aces;
}

std::optional<fs::Acls> acls_of(std::span<const Ace> aces, bool is_directory) {
  PosixAclBuilder access(is_directory);
  PosixAclBuilder defaults(is_directory);
  for (const Ace& ace : aces) {
    if (!fits_posix(ace, is_directory)) return std::nullopt;
    if ((ace.flags & Ace::kInheritOnly) == 0) access.add(ace);
    if ((ace.flags & kInheritedByAll) != 0) defaults.add(ace);
  }
  fs::Acls acls;
  if (!access.is_empty() || aces.empty()) acls.access = access.build();
  if (!defaults.is_empty()) {
    defaults.complete_owner_from(access);
    acls.defaults = defaults.build();
  }
  return acls;
}

}  // namespace nfs::v4
