// A catalog through crashes, reloads and changes to the mount table.
#include "tests/nfs/foreign/fuse_fixture.h"

namespace testing_local {
namespace {

bool is_rename(long call) {
#ifdef SYS_renameat
  if (call == SYS_renameat) return true;
#endif
  return call == SYS_renameat2;
}

// This daemon has no lasting inode numbers, so only the catalog tells its files apart.
class FuseState : public FuseTest {};
ON_FUSE(FuseState, "unionfs");

TEST_P(FuseState, WithoutItsCatalogAnExportKeepsOnlyItsRoot) {
  const Handle file = make_file("file", "text");
  const Handle old_root = root;
  stop();
  std::filesystem::remove(catalog_path());
  restart();
  EXPECT_EQ(root, old_root);
  EXPECT_EQ(must(read(find("file"))), "text");
  EXPECT_EQ(failure(read(file)), Failure::kStale);
}

TEST_P(FuseState, AReloadKeepsHandlesAndGoesOnRecording) {
  const Handle before = make_file("before", "1");
  reload();
  const Handle after = make_file("after", "2");
  restart();
  EXPECT_EQ(must(read(before)), "1");
  EXPECT_EQ(must(read(after)), "2");
}

TEST_P(FuseState, ACrashInARenameNeverGivesTheReplacedHandleToTheOtherFile) {
  const Handle replaced = make_file("file", "old");
  make_file("draft", "new");
  std::string at_crash;
  watch([&] {
    const auto note_catalog = [&](const SystemCalls::Call& call) {
      if (is_rename(call.number)) at_crash = read_local(catalog_path());
      return 0;
    };
    must(judged_by(note_catalog, [&] { return rename(root, "draft", root, "file"); }));
  });
  ASSERT_NE(at_crash, "");
  write_local(catalog_path(), at_crash);
  loop = must(io::Loop::create(blocking, GetParam().io_uring));
  restart();
  EXPECT_EQ(failure(write(replaced, "x")), Failure::kStale);
  EXPECT_EQ(read_local(path("file")), "new");
}

TEST_P(FuseState, ARenameThatFailsLeavesTheTargetsHandle) {
  const Handle full = make_directory(root, "full");
  const Handle file = must(create(full, "file")).handle;
  make_directory(root, "empty");
  EXPECT_EQ(failure(rename(root, "empty", root, "full")), Failure::kNotEmpty);
  restart();
  EXPECT_EQ(failure(attributes(file)), std::nullopt);
}

TEST_P(FuseState, NamesAreSyncedEvenWhereDataIsNot) {
  policy().sync = false;
  watch([&] {
    EXPECT_EQ(count_calls(SYS_fdatasync, [&] { make_file("file"); }), 1U);
    EXPECT_EQ(count_calls(SYS_fsync, [&] { must(rename(root, "file", root, "moved")); }), 1U);
  });
}

TEST_P(FuseState, FilesInUseMoveToTheMountThatReplacesADeadOne) {
  const Handle file = make_file("file", "text");
  const Handle old_root = root;
  replace_daemon();
  must(store->refresh());
  EXPECT_EQ(failure(attributes(old_root)), std::nullopt);
  EXPECT_EQ(must(read(file)), "text");
}

// Each load rewrites the file. If that outlasts a probe's patience, it would do so every time.
TEST_P(FuseState, ACatalogThatWasLoadedInVainIsNotLoadedAgain) {
  const Handle file = make_file("file", "text");
  stop();
  must(LocalExports::open(settings));
  const io::Fd loaded(open(catalog_path().c_str(), O_PATH));
  restart();
  struct stat status{};
  ASSERT_EQ(fstat(loaded.get(), &status), 0);
  EXPECT_EQ(status.st_nlink, 1U);
  EXPECT_EQ(must(read(file)), "text");
}

TEST_P(FuseState, AReloadWritesADeletedCatalogAgain) {
  const Handle file = make_file("file", "text");
  std::filesystem::remove(catalog_path());
  reload();
  restart();
  EXPECT_EQ(must(read(file)), "text");
}

class FuseOnDisk : public FuseTest {};
ON_FUSE(FuseOnDisk, "exfat_fuse");

TEST_P(FuseOnDisk, RecordingGoesOnWhenAMountedDiskSeemsToBeAnother) {
  shell("truncate -s 9M disk && losetup -c $(losetup -n -O NAME -j disk)");
  reload();
  const Handle file = make_file("file", "text");
  restart();
  EXPECT_EQ(must(read(file)), "text");
}

class FuseNested : public FuseTest {
 protected:
  void SetUp() override {
    FuseTest::SetUp();
    if (IsSkipped()) return;
    for (const char* name : kPoints) {
      std::filesystem::create_directories(path(name));
      ASSERT_EQ(::mount("none", path(name).c_str(), "tmpfs", 0, nullptr), 0);
    }
  }
  void TearDown() override {
    stop();
    for (const char* name : kPoints) ::umount(path(name).c_str());
    FuseTest::TearDown();
  }

  static constexpr std::array kPoints{"folder/one", "folder/two"};
};
ON_FUSE(FuseNested, "bindfs", "unionfs", "exfat_fuse");

TEST_P(FuseNested, EachMountPointHasAnIdOfItsOwn) {
  restart();
  const Handle folder = find("folder");
  const Entry one = must(look_up(folder, "one"));
  EXPECT_NE(one.attributes.file_id, must(look_up(folder, "two")).attributes.file_id);
  Listing listing;
  must(list(folder, listing));
  const auto listed = std::ranges::find(listing.items, "one", &Listing::Item::name);
  ASSERT_NE(listed, listing.items.end());
  EXPECT_EQ(listed->file_id, one.attributes.file_id);
  restart();
  EXPECT_EQ(must(look_up(folder, "one")).handle, one.handle);
}

TEST_P(FuseNested, CrossmntLeadsOutOfACatalogAndIntoOne) {
  write_local(path("folder/one/file"), "in memory");
  policy().crossmnt = true;
  policy().path = scratch;
  restart();
  const Handle outer = must(mount("/data/data"));
  const Handle named = must(create(outer, "named")).handle;
  const Handle folder = must(look_up(outer, "folder")).handle;
  const Handle inner = must(look_up(folder, "one")).handle;
  const Handle file = must(look_up(inner, "file")).handle;
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(must(read(file)), "in memory");
    EXPECT_EQ(must(look_up(inner, "..")).handle, folder);
    EXPECT_EQ(must(look_up(outer, "..")).handle, root);
    EXPECT_EQ(must(look_up(outer, "named")).handle, named);
    restart();
  }
}

}  // namespace
}  // namespace testing_local
