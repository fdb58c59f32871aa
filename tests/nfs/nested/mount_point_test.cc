// File systems that are mounted inside an export, with and without crossmnt.
#include <fmt/core.h>

#include "io/prober.h"
#include "tests/nfs/nested/fixture.h"

namespace testing_local {
namespace {

class MountPoints : public MountingTest {};
IN_EVERY_MODE(MountPoints);

TEST_P(MountPoints, AreEmptyDirectoriesOfTheExport) {
  attach(make_disk("disk"), path("a/inner"));
  restart();
  const Entry outer = must(look_up(root, "a"));
  const Entry inner = must(look_up(outer.handle, "inner"));
  EXPECT_EQ(inner.attributes.type, FileType::kDirectory);
  EXPECT_EQ(inner.attributes.file_system_id, outer.attributes.file_system_id);
  EXPECT_NE(inner.attributes.file_id, outer.attributes.file_id);

  Listing around;
  must(list(outer.handle, around));
  ASSERT_EQ(around.items.size(), 3U);
  for (const Listing::Item& item : around.items) {
    EXPECT_EQ(item.file_id == inner.attributes.file_id, item.name == "inner");
  }

  restart();
  const FileInfo described = must(info(inner.handle, kWithUsage | kWithLimits | kWithAcls));
  EXPECT_EQ(described.attributes.file_id, inner.attributes.file_id);
  EXPECT_EQ(described.usage.value().total_bytes, usage().total_bytes);
  EXPECT_EQ(described.acls.value().access.size(), 3U);
  Listing within;
  EXPECT_FALSE(must(list(inner.handle, within, 1)).end_of_directory);
  EXPECT_TRUE(must(list(inner.handle, within)).end_of_directory);
  EXPECT_EQ(within.items.size(), 2U);
  EXPECT_EQ(failure(look_up(inner.handle, "file")), Failure::kNotFound);
  EXPECT_EQ(must(look_up(inner.handle, "..")).handle, outer.handle);
  EXPECT_EQ(failure(mount("/data/a/inner")), Failure::kAccessDenied);
}

TEST_P(MountPoints, TakeNoChanges) {
  const Handle file = make_file("file");
  const std::string disk = make_disk("disk");
  attach(disk, path("inner"));
  refresh();
  const Handle inner = find("inner");
  EXPECT_EQ(rights(inner), kMayRead | kMayLookUp);
  EXPECT_EQ(failure(create(inner, "new")), Failure::kAccessDenied);
  EXPECT_EQ(failure(set(inner, {.mode = 0})), Failure::kAccessDenied);
  EXPECT_EQ(failure(remove(inner, "file")), Failure::kAccessDenied);
  EXPECT_EQ(failure(rename(root, "file", inner, "moved")), Failure::kAccessDenied);
  EXPECT_EQ(failure(link(file, inner, "linked")), Failure::kAccessDenied);
  EXPECT_EQ(failure(remove_directory(root, "inner")), Failure::kAccessDenied);
  mounts.detach(path("inner"));
  EXPECT_TRUE(std::filesystem::is_empty(path("inner")));
  EXPECT_EQ(read_local(disk + "/file"), "disk");
}

TEST_P(MountPoints, NeedPermissionToSearchTheirDirectory) {
  attach(make_disk("disk"), path("private/inner"));
  ASSERT_EQ(chmod(path("private").c_str(), 0700), 0);
  policy().crossmnt = true;
  reload();
  caller = user(1000, 1000);
  EXPECT_EQ(failure(look_up(find("private"), "inner")), Failure::kAccessDenied);
}

TEST_P(MountPoints, OnAFileShowNothingOfEitherFile) {
  write_local(path("file"), "beneath");
  mounts.bind(make_disk("disk") + "/file", path("file"));
  policy().crossmnt = true;
  reload();
  const Entry file = must(look_up(root, "file"));
  EXPECT_EQ(file.attributes.type, FileType::kRegular);
  EXPECT_EQ(failure(read(file.handle)), Failure::kAccessDenied);
  EXPECT_EQ(failure(create(root, "file", {.mode = CreateMode::kUnchecked})),
            Failure::kAccessDenied);
}

TEST_P(MountPoints, AreOrdinaryAgainOnceUnmounted) {
  const Handle before = make_directory(root, "inner", 0710);
  attach(make_disk("disk"), path("inner"));
  refresh();
  const Entry covered = must(look_up(root, "inner"));
  const bool is_real = GetParam().kernel_handles == KernelHandles::kFull;
  EXPECT_EQ(covered.handle == before, is_real);
  EXPECT_EQ(covered.attributes.mode, is_real ? 0710U : 0755U);
  mounts.detach(path("inner"));
  refresh();
  EXPECT_EQ(failure(attributes(covered.handle)),
            is_real ? std::nullopt : std::optional(Failure::kStale));
  EXPECT_EQ(find("inner"), before);
  must(create(before, "new"));
}

class Crossing : public MountingTest {
 protected:
  void SetUp() override {
    MountingTest::SetUp();
    policy().crossmnt = true;
    reload();
  }
};
IN_EVERY_MODE(Crossing);

TEST_P(Crossing, ServesEachFileSystemUnderAnIdOfItsOwn) {
  const std::string disk = make_disk("one");
  attach(disk, path("a/in ner"));
  attach(make_disk("two"), path("a/in ner/deeper"));
  attach(disk, path("twin"));
  restart();
  const Handle outer = find("a");
  const Entry inner = must(look_up(outer, "in ner"));
  const Entry deeper = must(look_up(inner.handle, "deeper"));
  const std::set<uint64_t> ids{must(attributes(root)).file_system_id,
                               inner.attributes.file_system_id, deeper.attributes.file_system_id,
                               must(look_up(root, "twin")).attributes.file_system_id};
  EXPECT_EQ(ids.size(), 4U);
  EXPECT_EQ(text_in(inner.handle), "one");
  EXPECT_EQ(must(mount("/data/a/in ner/deeper")), deeper.handle);
  EXPECT_EQ(must(look_up(deeper.handle, "..")).handle, inner.handle);
  EXPECT_EQ(must(look_up(inner.handle, "..")).handle, outer);
  EXPECT_EQ(failure(rename(inner.handle, "file", root, "file")), Failure::kCrossDevice);
  EXPECT_EQ(files->exports().size(), 1U);
  EXPECT_EQ(store->stats().served, 4U);

  const Handle file = must(create(deeper.handle, "new")).handle;
  must(write(file, "text"));
  restart();
  EXPECT_EQ(must(read(file)), "text");
  EXPECT_EQ(read_local(scratch + "/two/new"), "text");
}

TEST_P(Crossing, FollowsTheParentsRules) {
  attach(make_disk("disk"), path("inner"));
  refresh();
  const Handle inner = find("inner");
  policy().identities.squash = Squash::kAll;
  reload();
  EXPECT_EQ(must(create(inner, "new")).attributes.uid, kNobody);
  policy().read_only = true;
  reload();
  EXPECT_EQ(failure(create(inner, "other")), Failure::kReadOnly);
  policy().secure = true;
  reload();
  caller.privileged_port = false;
  EXPECT_EQ(failure(attributes(inner)), Failure::kAccessDenied);
  caller.privileged_port = true;
  policy().crossmnt = false;
  reload();
  EXPECT_EQ(failure(attributes(inner)), Failure::kStale);
}

TEST_P(Crossing, IsOnlyForClientsWhoseRuleHasCrossmnt) {
  attach(make_disk("disk"), path("inner"));
  const io::Address other = *io::Address::parse("192.0.2.7");
  Export without{.name = "/data", .path = top, .clients = {.this_machine = false}};
  without.clients.networks.push_back({other.host()});
  settings.exports.insert(settings.exports.begin(), without);
  reload();
  const Handle inner = find("inner");
  EXPECT_EQ(text_in(inner), "disk");
  caller.peer = other;
  EXPECT_EQ(failure(look_up(find("inner"), "file")), Failure::kNotFound);
  EXPECT_EQ(failure(attributes(inner)), Failure::kAccessDenied);
  EXPECT_EQ(failure(mount("/data/inner")), Failure::kAccessDenied);
}

TEST_P(Crossing, ASectionOfItsOwnDecidesAndKeepsTheHandles) {
  attach(make_disk("disk"), path("inner"));
  refresh();
  const Handle inner = find("inner");
  settings.exports.push_back({.name = "/data/inner", .path = path("inner"), .read_only = true});
  reload();
  EXPECT_EQ(find("inner"), inner);
  EXPECT_EQ(failure(create(inner, "new")), Failure::kReadOnly);
  settings.exports.back().clients.this_machine = false;
  reload();
  EXPECT_EQ(failure(look_up(find("inner"), "file")), Failure::kNotFound);
}

TEST_P(Crossing, LeavesOutWhatCannotBeServed) {
  make_directory(root, "proc");
  mounts.add("none", path("proc"), "proc", 0);
  restart();
  EXPECT_TRUE(has_notice("export /data/proc: cannot serve"));
  EXPECT_TRUE(store->stats().unavailable.empty());
  EXPECT_EQ(failure(look_up(find("proc"), "self")), Failure::kNotFound);
}

TEST_P(Crossing, NoticesMountsThatComeAndGo) {
  const std::string disk = make_disk("disk");
  const Handle beneath = make_directory(root, "inner");
  watch();
  attach(disk, path("inner"));
  std::optional<Handle> inner;
  ASSERT_TRUE(eventually([&] {
    const auto found = look_up(root, "inner");
    if (found) inner = found->handle;
    return failure(found) != Failure::kTryLater;
  }));
  EXPECT_EQ(text_in(inner.value()), "disk");
  if (GetParam().kernel_handles == KernelHandles::kFull) {
    EXPECT_EQ(failure(create(beneath, "new")), Failure::kStale);
  }

  mounts.detach(path("inner"));
  EXPECT_TRUE(eventually([&] { return withdrawals == 1; }));
  EXPECT_EQ(failure(attributes(*inner)), Failure::kStale);
  EXPECT_EQ(find("inner"), beneath);
  attach(disk, path("inner"));
  EXPECT_TRUE(eventually([&] { return attributes(*inner).ok(); }));
}

class CrossingAsRoot : public Crossing {};
INSTANTIATE_TEST_SUITE_P(, CrossingAsRoot, testing::Values(kModes[0]),
                         testing::PrintToStringParamName());

TEST_P(CrossingAsRoot, AnIdleFileSystemCanBeUnmounted) {
  mounts.add_tmpfs(path("unused"));
  attach(make_disk("disk"), path("used"));
  refresh();
  EXPECT_EQ(umount(path("unused").c_str()), 0);
  EXPECT_EQ(text_in(find("used")), "disk");
  EXPECT_TRUE(eventually([&] { return umount(path("used").c_str()) == 0; }));
}

// The second gets the first one's mount id and device number, so the mount table looks the same.
TEST_P(CrossingAsRoot, AnIdleFileSystemIsNotTakenForItsSuccessor) {
  mounts.add_tmpfs(path("inner"));
  refresh();
  const Handle first = find("inner");
  ASSERT_TRUE(eventually([&] { return umount(path("inner").c_str()) == 0; }));
  mounts.add_tmpfs(path("inner"));
  EXPECT_EQ(failure(create(first, "new")), Failure::kTryLater);
  EXPECT_TRUE(refresh());
  EXPECT_EQ(failure(create(first, "new")), Failure::kStale);
  must(create(find("inner"), "new"));
}

TEST_P(CrossingAsRoot, AFileSystemThatDoesNotAnswerHoldsUpOnlyItself) {
  const io::Fd daemon(open("/dev/fuse", O_RDWR | O_CLOEXEC));
  if (!daemon) GTEST_SKIP() << "it takes /dev/fuse";
  make_directory(root, "silent");
  mounts.add("none", path("silent"), "fuse", 0,
             fmt::format("fd={},rootmode=40000,user_id=0,group_id=0", daemon.get()));
  attach(make_disk("disk"), path("working"));
  refresh();
  EXPECT_EQ(failure(look_up(root, "silent")), Failure::kTryLater);
  EXPECT_EQ(store->stats().unavailable.at(0).name, "/data/silent");
  EXPECT_EQ(text_in(find("working")), "disk");
  Listing listing;
  EXPECT_TRUE(must(list(root, listing)).end_of_directory);

  policy().crossmnt = false;
  reload();
  EXPECT_EQ(must(attributes(find("silent"))).type, FileType::kDirectory);

  // The looks that hang must not keep the server from looking at what replaces it.
  policy().crossmnt = true;
  reload();
  for (size_t look = 0; look < io::Prober::kMaxLeftBehind; ++look) refresh();
  mounts.detach(path("silent"));
  attach(make_disk("new"), path("silent"));
  refresh();
  EXPECT_EQ(text_in(find("silent")), "new");
}

}  // namespace
}  // namespace testing_local
