// What only a server that runs as root does: act as each caller.
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include "tests/nfs/local/fixture.h"

namespace testing_local {
namespace {

using Tag = AclEntry::Tag;

constexpr uint32_t kAlice = 1001;
constexpr uint32_t kBob = 1002;
constexpr uint32_t kStaff = 2000;

class Identity : public StoreTest {
 protected:
  void become(uint32_t uid, std::span<const uint32_t> groups = {}) {
    caller = user(uid, uid, groups);
  }

  // Leaves Bob as the caller.
  Handle file_of_alice(uint32_t mode) {
    become(kAlice);
    const Handle file = make_file("file", "text", mode);
    become(kBob);
    return file;
  }

  static Acl acl_giving_bob(uint16_t permissions) {
    return {{Tag::kOwner, 6},
            {Tag::kUser, permissions, kBob},
            {Tag::kOwningGroup, 0},
            {Tag::kMask, 6},
            {Tag::kOther, 0}};
  }

  std::pair<uint32_t, uint32_t> owner_of_new_file(std::string_view name) {
    const Attributes made = must(create(root, name)).attributes;
    return {made.uid, made.gid};
  }
};
IN_EVERY_MODE(Identity);

TEST_P(Identity, NewFilesBelongToTheSquashedCaller) {
  EXPECT_EQ(owner_of_new_file("root"), std::pair(0U, 0U));
  policy().identities = {Squash::kRoot, 70, 71};
  reload();
  EXPECT_EQ(owner_of_new_file("squashed"), std::pair(70U, 71U));
  become(UINT32_MAX);
  EXPECT_EQ(owner_of_new_file("invalid"), std::pair(70U, 71U));
  caller.credentials.reset();
  EXPECT_EQ(owner_of_new_file("anonymous"), std::pair(70U, 71U));
  caller = user(kAlice, kStaff);
  EXPECT_EQ(owner_of_new_file("alice"), std::pair(kAlice, kStaff));
  policy().identities.squash = Squash::kAll;
  reload();
  EXPECT_EQ(owner_of_new_file("all"), std::pair(70U, 71U));

  write_local(path("by-this-thread"), "");
  EXPECT_EQ(stat_local(path("by-this-thread")).st_uid, 0U);
}

// A thread may keep its last caller's groups.
TEST_P(Identity, NoCallerInheritsTheGroupsOfAnother) {
  const Handle shared = make_directory(root, "shared", 0770);
  ASSERT_EQ(chown(path("shared").c_str(), 0, kStaff), 0);
  for (int round = 0; round < 20; ++round) {
    const std::string name = std::to_string(round);
    become(kAlice, std::array{kStaff});
    must(create(shared, name));
    become(round % 2 == 0 ? kAlice : kBob);
    EXPECT_EQ(failure(remove(shared, name)), Failure::kAccessDenied);
    become(0);
    EXPECT_EQ(owner_of_new_file(name), std::pair(0U, 0U));
  }
}

TEST_P(Identity, AnOwnersRightsFollowTheModeAndTheImmutableFlag) {
  using nfs::fs::kMayExecute, nfs::fs::kMayModify, nfs::fs::kMayRead;
  become(kAlice);
  const auto rights_of = [&](const Handle& file) {
    return rights(file) & (kMayRead | kMayModify | kMayExecute);
  };
  for (uint32_t bits = 0; bits < 8; ++bits) {
    const Handle file = make_file(std::to_string(bits), "", bits << 6 | (7 - bits) * 011);
    EXPECT_EQ(rights_of(file), ((bits & 4) != 0 ? kMayRead : 0) |
                                   ((bits & 2) != 0 ? kMayModify : 0) |
                                   ((bits & 1) != 0 ? kMayExecute : 0));
  }
  const Handle frozen = make_file("frozen", "", 0600);
  const io::Fd fd(open(path("frozen").c_str(), O_RDONLY));
  int flags = 0;
  ASSERT_EQ(ioctl(fd.get(), FS_IOC_GETFLAGS, &flags), 0);
  int immutable = flags | FS_IMMUTABLE_FL;
  ASSERT_EQ(ioctl(fd.get(), FS_IOC_SETFLAGS, &immutable), 0);
  EXPECT_EQ(rights_of(frozen), kMayRead);
  ASSERT_EQ(ioctl(fd.get(), FS_IOC_SETFLAGS, &flags), 0);
}

TEST_P(Identity, SquashedRootHasNeitherRootsRightsNorItsGroup) {
  const Handle file = make_file("file", "text", 0660);
  policy().identities.squash = Squash::kRoot;
  reload();
  const std::array groups{0U};
  become(0, groups);
  EXPECT_EQ(rights(file), 0U);
  EXPECT_EQ(failure(read(file)), Failure::kAccessDenied);
  EXPECT_EQ(failure(set(file, {.uid = kNobody})), Failure::kNotPermitted);
  EXPECT_EQ(failure(create(root, "device", {.type = FileType::kBlockDevice, .device = {7, 9}})),
            Failure::kNotPermitted);
}

TEST_P(Identity, RootMakesDevicesAndGivesFilesAway) {
  const NewFile device{.type = FileType::kCharacterDevice,
                       .attributes = {.mode = 0640, .uid = kAlice},
                       .device = {300, 70000}};
  const Entry made = must(create(root, "device", device));
  EXPECT_EQ(stat_local(path("device")).st_rdev, makedev(300, 70000));
  EXPECT_EQ(made.attributes.device.minor_number, 70000U);
  EXPECT_EQ(made.attributes.uid, kAlice);
  EXPECT_EQ(failure(read(made.handle)), Failure::kWrongType);
}

TEST_P(Identity, StickyAndSetgidDirectoriesWork) {
  must(set(root, {.mode = 03777, .gid = kStaff}));
  const Handle file = file_of_alice(0666);
  EXPECT_EQ(must(attributes(file)).gid, kStaff);
  EXPECT_EQ(must(attributes(make_directory(root, "folder"))).mode, 02755U);
  EXPECT_EQ(failure(remove(root, "file")), Failure::kNotPermitted);
  EXPECT_EQ(failure(rename(root, "file", root, "other")), Failure::kNotPermitted);
  become(kAlice);
  must(remove(root, "file"));
}

TEST_P(Identity, ADirectorysPermissionsApply) {
  const Handle folder = make_directory(root, "folder", 0700);
  must(create(folder, "file"));
  become(kBob);
  Listing listing;
  EXPECT_EQ(failure(look_up(folder, "file")), Failure::kAccessDenied);
  EXPECT_EQ(failure(list(folder, listing)), Failure::kAccessDenied);
  EXPECT_EQ(failure(create(folder, "new")), Failure::kAccessDenied);
  EXPECT_EQ(failure(remove(folder, "file")), Failure::kAccessDenied);
  ASSERT_EQ(chmod(path("folder").c_str(), 0744), 0);
  must(list(folder, listing));
  ASSERT_EQ(listing.items.size(), 3U);
  for (const Listing::Item& item : listing.items) EXPECT_FALSE(item.details) << item.name;
}

TEST_P(Identity, RepeatedLookUpsHeedTheDirectorysPermissions) {
  become(kAlice);
  const Handle folder = make_directory(root, "folder");
  const Handle file = must(create(folder, "file")).handle;
  for (const auto& [uid, closed] : {std::pair(kAlice, 0655), std::pair(kBob, 0754)}) {
    become(uid);
    ASSERT_EQ(chmod(path("folder").c_str(), 0755), 0);
    std::this_thread::sleep_for(std::chrono::milliseconds(70));  // Answers are kept after this.
    for (int round = 0; round < 3; ++round) {
      EXPECT_EQ(must(look_up(folder, "file")).handle, file);
      EXPECT_EQ(failure(look_up(folder, "missing")), Failure::kNotFound);
    }
    ASSERT_EQ(chmod(path("folder").c_str(), closed), 0);
    EXPECT_EQ(failure(look_up(folder, "file")), Failure::kAccessDenied);
    EXPECT_EQ(failure(look_up(folder, "missing")), Failure::kAccessDenied);
  }
}

TEST_P(Identity, WritingOrTruncatingClearsSetuid) {
  const Handle file = file_of_alice(0777);
  for (const uint32_t writer : {kAlice, kBob}) {
    become(writer);
    ASSERT_EQ(chmod(path("file").c_str(), 06777), 0);
    must(write(file, "x"));
    EXPECT_EQ(change.after->mode, 0777U);
    ASSERT_EQ(chmod(path("file").c_str(), 06777), 0);
    must(set(file, {.size_bytes = 1, .modified = {NewTime::How::kNow}}));
    EXPECT_EQ(change.after->mode, 0777U);
  }
}

TEST_P(Identity, OnlyAnOwnerSetsModesAclsAndTimes) {
  const Handle file = file_of_alice(0666);
  const Acl acl = acl_giving_bob(7);
  EXPECT_EQ(failure(set(file, {.mode = 0777})), Failure::kNotPermitted);
  EXPECT_EQ(failure(set_acls(file, &acl)), Failure::kNotPermitted);
  EXPECT_EQ(failure(set(file, {.modified = {NewTime::How::kGiven}})), Failure::kNotPermitted);
  must(set(file, {.modified = {NewTime::How::kNow}}));
  ASSERT_EQ(chmod(path("file").c_str(), 0644), 0);
  EXPECT_EQ(failure(set(file, {.modified = {NewTime::How::kNow}})), Failure::kAccessDenied);
  EXPECT_EQ(failure(set(file, {.size_bytes = 0})), Failure::kAccessDenied);
  const NewFile truncating{.attributes = {.size_bytes = 0}, .mode = CreateMode::kUnchecked};
  EXPECT_EQ(failure(create(root, "file", truncating)), Failure::kAccessDenied);
}

TEST_P(Identity, AProgramIsReadByWhoeverMayExecuteIt) {
  const Handle file = file_of_alice(0711);
  EXPECT_EQ(rights(file), kMayExecute);
  EXPECT_EQ(must(read(file)), "text");
  EXPECT_EQ(must(read(file)), "text");
}

TEST_P(Identity, AnOpenFileLendsNobodyAccess) {
  const Handle file = file_of_alice(0660);
  const std::array with_alice{kAlice};
  for (int round = 0; round < 2; ++round) {
    become(kBob, with_alice);
    must(read(file));
    must(write(file, "text"));
    become(kBob);
    EXPECT_EQ(failure(read(file)), Failure::kAccessDenied);
    EXPECT_EQ(failure(write(file, "x")), Failure::kAccessDenied);
    EXPECT_EQ(failure(commit(file)), Failure::kAccessDenied);
    EXPECT_EQ(failure(open_for_locks(file, DataAccess::kRead)), Failure::kAccessDenied);
    EXPECT_EQ(failure(open_for_locks(file, DataAccess::kWrite)), Failure::kAccessDenied);
  }
}

TEST_P(Identity, AnOpenFileHeedsChmodChownAndAcls) {
  const Handle file = file_of_alice(0666);
  const auto expect_bob = [&](bool may) {
    become(kBob);
    for (int round = 0; round < 2; ++round) {
      EXPECT_EQ(write(file, "text").ok(), may);
      EXPECT_EQ(read(file).ok(), may);
      EXPECT_EQ(rights(file) != 0, may);
    }
    become(kAlice);
  };
  expect_bob(true);
  ASSERT_EQ(chmod(path("file").c_str(), 0660), 0);
  expect_bob(false);
  ASSERT_EQ(chown(path("file").c_str(), kAlice, kBob), 0);
  expect_bob(true);
  for (const bool may : {false, true, false}) {  // The mode stays the same.
    const Acl acl = acl_giving_bob(may ? 6 : 0);
    EXPECT_EQ(must(set_acls(file, &acl)).mode, 0660U);
    expect_bob(may);
  }
}

TEST_P(Identity, MoreWritersThanStoredPersonalitiesAreServed) {
  const Handle file = make_file("file", "", 0666);
  for (uint32_t writer = 0; writer < 140; ++writer) {
    become(3000 + writer);
    must(write(file, "x", writer));
  }
  EXPECT_EQ(must(read(file)), std::string(140, 'x'));
}

TEST_P(Identity, StatedGroupsStayIgnoredWhereSysHasItsOwnSquash) {
  using nfs::access::Squash;
  const Handle claimed = make_file("claimed", "text", 0060);
  must(set(claimed, {.gid = 5000}));
  const std::array stated{5000U};
  become(4242, stated);
  policy().manage_gids = true;
  policy().sec = {{rpc::Security::kKrb5p}, {.squash = Squash::kRoot}};
  for (const Squash of_rule : {Squash::kNone, Squash::kAll}) {
    policy().identities.squash = of_rule;
    reload();
    EXPECT_EQ(failure(read(claimed)), Failure::kAccessDenied);
  }
}

// The scenario puts Bob in the groups 2000 to 2039.
class ManagedGroups : public Identity {};
IN_EVERY_MODE(ManagedGroups);

TEST_P(ManagedGroups, ComeFromTheServerAndNotTheCaller) {
  const Handle real = make_file("real", "text", 0060);
  const Handle claimed = make_file("claimed", "text", 0060);
  must(set(real, {.gid = kStaff + 39}));
  must(set(claimed, {.gid = 5000}));
  const std::array stated{5000U};
  become(kBob, stated);
  EXPECT_EQ(failure(read(real)), Failure::kAccessDenied);
  must(read(claimed));

  policy().manage_gids = true;
  reload();
  must(read(real));
  must(write(real, "x"));
  EXPECT_EQ(failure(read(claimed)), Failure::kAccessDenied);
  become(4242, stated);
  EXPECT_EQ(failure(read(claimed)), Failure::kAccessDenied);
}

}  // namespace
}  // namespace testing_local
