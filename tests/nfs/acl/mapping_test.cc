// NFSv4's lists against POSIX's, by what each lets every possible caller do.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <random>

#include "nfs/v4/acl_mapping.h"

namespace testing_acl_mapping {
namespace {

using nfs::fs::Acl;
using nfs::fs::AclEntry;
using nfs::fs::Acls;
using nfs::v4::Ace;
using nfs::v4::aces_of;
using nfs::v4::acls_of;
using Aces = std::vector<Ace>;
using Tag = AclEntry::Tag;
using Who = Ace::Who;

constexpr uint32_t kInherit = Ace::kFileInherit | Ace::kDirectoryInherit;
constexpr uint32_t kRead = Ace::kReadData;
constexpr uint32_t kWrite = Ace::kWriteData | Ace::kAppendData;

// Lists name the users and groups 1 and 2. The file's group is 0, and its owner anybody.
struct Person {
  uint32_t uid;
  uint32_t group_bits;
  bool is_owner;
  bool is_in(uint32_t gid) const { return (group_bits >> gid & 1) != 0; }
};

std::vector<Person> everybody() {
  std::vector<Person> people(3UL * 8 * 2);
  for (uint32_t n = 0; n < people.size(); ++n) people[n] = {n / 16, n % 8, (n & 8) != 0};
  return people;
}

// acl(5). Linux differs in that it goes by the mode alone if the mask is empty.
unsigned posix_rights(const Acl& acl, const Person& person, bool as_linux) {
  unsigned mask = 7;
  for (const AclEntry& entry : acl) {
    if (entry.tag == Tag::kMask) mask = entry.permissions;
  }
  const bool heeds_names = !as_linux || mask != 0;
  std::optional<unsigned> of_groups;
  for (const AclEntry& entry : acl) {
    if (entry.tag == Tag::kOwner && person.is_owner) return entry.permissions;
    if (entry.tag == Tag::kUser && heeds_names && entry.id == person.uid) {
      return entry.permissions & mask;
    }
    const bool is_group =
        entry.tag == Tag::kOwningGroup || (entry.tag == Tag::kGroup && heeds_names);
    if (is_group && person.is_in(entry.id)) {
      of_groups = of_groups.value_or(0) | (entry.permissions & mask);
    }
  }
  return of_groups.value_or(acl.back().permissions);
}

bool covers(const Ace& ace, const Person& person) {
  if (ace.who == Who::kOwner) return person.is_owner;
  if (ace.who == Who::kGroup) return person.is_in(0);
  if (ace.who == Who::kEveryone) return true;
  return (ace.flags & Ace::kIdentifierGroup) != 0 ? person.is_in(ace.id) : ace.id == person.uid;
}

// RFC 8881, 6.2.1: of the file itself, or of what inherits through the flag `heir`.
unsigned v4_rights(const Aces& aces, const Person& person, bool is_directory, uint32_t heir = 0) {
  uint32_t allowed = 0;
  uint32_t denied = 0;
  for (const Ace& ace : aces) {
    const bool applies = heir != 0 ? (ace.flags & heir) != 0 : (ace.flags & Ace::kInheritOnly) == 0;
    if (!applies || !covers(ace, person)) continue;
    (ace.type == Ace::kAllow ? allowed : denied) |= ace.mask & ~(allowed | denied);
  }
  const auto has = [&](uint32_t bits) { return (allowed & bits) == bits ? 1U : 0U; };
  return has(kRead) * 4 + has(is_directory ? kWrite | Ace::kDeleteChild : kWrite) * 2 +
         has(Ace::kExecute);
}

// As nfs4_getfacl prints them.
std::string text_of(const Aces& aces) {
  const auto letters = [](uint32_t bits, std::string_view by_bit) {
    std::string text;
    for (size_t bit = 0; bit < by_bit.size(); ++bit) {
      if ((bits >> bit & 1) != 0) text += by_bit[bit];
    }
    return text;
  };
  std::string text;
  for (const Ace& ace : aces) {
    const std::array<std::string, 4> names{"OWNER@", "GROUP@", "EVERYONE@", std::to_string(ace.id)};
    text += fmt::format("{}:{}:{}:{} ", "AD"[ace.type], letters(ace.flags, "fdniSFg"),
                        names[static_cast<size_t>(ace.who)],
                        letters(ace.mask, "rwanNxDtT???????dcCoy"));
  }
  return text;
}

std::string text_of(const Acl& acl) {
  std::string text;
  for (const AclEntry& entry : acl) {
    text += fmt::format("{}{}={} ", "UuGgmo"[std::countr_zero(static_cast<unsigned>(entry.tag))],
                        entry.id != 0 ? std::to_string(entry.id) : "", entry.permissions);
  }
  return text;
}

Acl random_acl(std::mt19937& random) {
  Acl acl;
  const auto add = [&](Tag tag, uint32_t id = 0) {
    if (id == 0 || random() % 2 == 0) acl.push_back({tag, static_cast<uint16_t>(random() % 8), id});
  };
  add(Tag::kOwner);
  for (const uint32_t id : {1, 2}) add(Tag::kUser, id);
  add(Tag::kOwningGroup);
  for (const uint32_t id : {1, 2}) add(Tag::kGroup, id);
  if (acl.size() > 2 || random() % 2 == 0) add(Tag::kMask);
  add(Tag::kOther);
  return acl;
}

Aces random_aces(std::mt19937& random, bool is_directory) {
  const auto below = [&](uint32_t limit) { return static_cast<uint32_t>(random() % limit); };
  Aces aces(1 + below(10));
  for (Ace& ace : aces) {
    ace = {below(3) == 0 ? Ace::kDeny : Ace::kAllow, below(2) * Ace::kIdentifierGroup, below(0x80),
           static_cast<Who>(std::min(below(5), 3U)), 1 + below(2)};
    if (ace.type == Ace::kAllow) ace.mask |= below(0x80);
    if (is_directory && below(3) != 0) {
      ace.flags |=
          (ace.type == Ace::kAllow ? kInherit : 1 + below(3)) | below(2) * Ace::kInheritOnly;
    }
  }
  return aces;
}

TEST(AclMapping, ShowsDenialsOnlyWhereALaterEntryWouldAllow) {
  const Acl plain{{Tag::kOwner, 6}, {Tag::kOwningGroup, 4}, {Tag::kOther, 4}};
  EXPECT_EQ(text_of(aces_of({plain}, false)),
            "A::OWNER@:rwatTcCy A::GROUP@:rtcy A::EVERYONE@:rtcy ");
  const Acl named{{Tag::kOwner, 4},    {Tag::kUser, 3, 7}, {Tag::kOwningGroup, 0},
                  {Tag::kGroup, 7, 9}, {Tag::kMask, 6},    {Tag::kOther, 1}};
  EXPECT_EQ(text_of(aces_of({named, plain}, true)),
            "D::OWNER@:waxD A::OWNER@:rtTcCy D::7:rx A::7:waDtcy A::GROUP@:tcy A:g:9:rwaDtcy "
            "D::GROUP@:x D:g:9:x A::EVERYONE@:xtcy "
            "A:fdi:OWNER@:rwaDtTcCy A:fdi:GROUP@:rtcy A:fdi:EVERYONE@:rtcy ");
}

TEST(AclMapping, SortsEntriesIntoTheTwoLists) {
  const Ace owner{Ace::kAllow, 0, kRead | Ace::kExecute, Who::kOwner};
  const Ace heirs{Ace::kAllow, kInherit | Ace::kInheritOnly, kRead, Who::kNamed, 7};
  const auto lists = [](const Aces& aces) {
    const Acls acls = acls_of(aces, true).value();
    return text_of(acls.access) + "| " + text_of(acls.defaults);
  };
  EXPECT_EQ(lists({}), "U=0 G=0 o=0 | ");
  EXPECT_EQ(lists({owner}), "U=5 G=0 o=0 | ");
  EXPECT_EQ(lists({heirs}), "| U=0 u7=4 G=0 m=4 o=0 ");
  EXPECT_EQ(lists({owner, heirs}), "U=5 G=0 o=0 | U=5 u7=4 G=0 m=4 o=0 ");
  EXPECT_EQ(lists({{Ace::kAllow, kInherit, kRead, Who::kEveryone}}), "U=4 G=4 o=4 | U=4 G=4 o=4 ");
}

TEST(AclMapping, RefusesWhatPosixCannotHold) {
  const auto fits = [](uint32_t type, uint32_t flags, bool is_directory) {
    return acls_of(Aces{{type, flags, kRead, Who::kOwner}}, is_directory).has_value();
  };
  EXPECT_TRUE(fits(Ace::kAllow, Ace::kInherited, false));
  EXPECT_FALSE(fits(2, 0, true));
  EXPECT_FALSE(fits(3, 0, true));
  EXPECT_FALSE(fits(Ace::kAllow, 0x10, true));
  EXPECT_FALSE(fits(Ace::kAllow, kInherit, false));
  EXPECT_FALSE(fits(Ace::kDeny, Ace::kInheritOnly, true));
  EXPECT_FALSE(fits(Ace::kAllow, Ace::kFileInherit, true));
  EXPECT_FALSE(fits(Ace::kAllow, kInherit | Ace::kNoPropagateInherit, true));
}

TEST(AclMapping, ThereAndBackKeepsEverybodysRights) {
  std::mt19937 random(1);
  const std::vector<Person> people = everybody();
  for (int round = 0; round < 400; ++round) {
    const bool is_directory = round % 2 == 0;
    const Acls before{random_acl(random), is_directory ? random_acl(random) : Acl()};
    const Aces aces = aces_of(before, is_directory);
    const Acls after = acls_of(aces, is_directory).value();
    ASSERT_EQ(after.defaults.empty(), !is_directory);
    for (const auto& [list, heir] : {std::pair(&Acls::access, 0U), {&Acls::defaults, kInherit}}) {
      if ((before.*list).empty()) continue;
      for (const Person& person : people) {
        const unsigned rights = posix_rights(before.*list, person, false);
        ASSERT_EQ(v4_rights(aces, person, is_directory, heir), rights) << text_of(before.*list);
        ASSERT_EQ(posix_rights(after.*list, person, true), rights) << text_of(before.*list);
      }
    }
  }
}

TEST(AclMapping, NeverAllowsWhatTheEntriesDeny) {
  std::mt19937 random(2);
  const std::vector<Person> people = everybody();
  int allowed = 0;
  for (int round = 0; round < 1500; ++round) {
    const bool is_directory = round % 2 == 0;
    Aces aces = random_aces(random, is_directory);
    // Without an inheritable entry of its own, the owner would get the directory's rights.
    aces.push_back({Ace::kAllow, is_directory ? kInherit : 0, 0, Who::kOwner});
    const Acls acls = acls_of(aces, is_directory).value();
    for (const Person& person : people) {
      const unsigned rights = posix_rights(acls.access, person, true);
      ASSERT_EQ(rights & ~v4_rights(aces, person, is_directory), 0U) << text_of(aces);
      allowed += rights != 0 ? 1 : 0;
      if (!is_directory) continue;
      const unsigned of_every_heir = v4_rights(aces, person, false, Ace::kFileInherit) &
                                     v4_rights(aces, person, true, Ace::kDirectoryInherit);
      ASSERT_EQ(posix_rights(acls.defaults, person, true) & ~of_every_heir, 0U) << text_of(aces);
    }
  }
  EXPECT_GT(allowed, 10'000);
}

}  // namespace
}  // namespace testing_acl_mapping
