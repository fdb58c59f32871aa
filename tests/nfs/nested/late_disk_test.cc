// Exports whose directory or disk comes late, or goes.
#include "tests/nfs/nested/fixture.h"

namespace testing_local {
namespace {

class LateDisks : public MountingTest {
 protected:
  Export& add_late_export() {
    return settings.exports.emplace_back(Export{.name = "/late", .path = late()});
  }
  std::string late() const { return scratch + "/late"; }
};
INSTANTIATE_TEST_SUITE_P(, LateDisks, testing::Values(kModes[0], kModes[1]),
                         testing::PrintToStringParamName());

TEST_P(LateDisks, AMissingDirectoryStopsNoOtherExport) {
  add_late_export();
  policy().read_only = true;
  reload();
  EXPECT_EQ(failure(create(root, "file")), Failure::kReadOnly);
  settings.exports.push_back({.name = "/proc", .path = "/proc"});
  restart();
  const nfs::local::ExportStats stats = store->stats();
  EXPECT_EQ(stats.served, 1U);
  ASSERT_EQ(stats.unavailable.size(), 2U);
  EXPECT_EQ(stats.unavailable.front().name, "/late");
  EXPECT_TRUE(has_notice("export /late: cannot serve " + late() + ": No such file or directory"));
  EXPECT_EQ(failure(mount("/late")), Failure::kNotFound);
  caller.peer = *io::Address::parse("192.0.2.7");
  EXPECT_EQ(failure(mount("/late")), Failure::kAccessDenied);
}

TEST_P(LateDisks, AMissingDirectoryIsTriedAgainUnasked) {
  watch();
  add_late_export();
  reload();
  EXPECT_EQ(failure(mount("/late")), Failure::kNotFound);
  std::filesystem::create_directory(late());
  EXPECT_TRUE(eventually([&] { return store->stats().unavailable.empty(); }));
  EXPECT_TRUE(mount("/late"));
}

TEST_P(LateDisks, ClientsOfAMissingDirectoryWaitEvenAfterARestart) {
  std::filesystem::create_directory(late());
  write_local(late() + "/file", "text");
  add_late_export();
  reload();
  const Handle file = must(look_up(must(mount("/late")), "file")).handle;
  std::filesystem::rename(late(), scratch + "/away");
  reload();
  EXPECT_EQ(failure(read(file)), Failure::kTryLater);
  EXPECT_TRUE(store->serves(file, caller.peer, caller.local));
  restart();
  EXPECT_EQ(failure(read(file)), Failure::kTryLater);
  std::filesystem::rename(scratch + "/away", late());
  refresh();
  EXPECT_EQ(must(read(file)), "text");
}

TEST_P(LateDisks, NobodyWaitsForAnExportThatWasRemovedOrNeverWas) {
  const Handle file = make_file("file");
  add_late_export();
  settings.exports.erase(settings.exports.begin());
  reload();
  EXPECT_EQ(failure(read(file)), Failure::kStale);
  std::vector<std::byte> altered(file.bytes().begin(), file.bytes().end());
  altered[4] ^= std::byte{1};
  EXPECT_EQ(failure(read(Handle(altered))), Failure::kStale);
}

TEST_P(LateDisks, MountpointKeepsClientsWaitingWhileTheDiskIsAway) {
  const std::string disk = make_disk("disk");
  std::filesystem::create_directory(late());
  add_late_export().mountpoint = late();
  settings.exports.back().crossmnt = true;
  restart();
  EXPECT_TRUE(has_notice(late() + " is not a mount point"));
  EXPECT_FALSE(LocalExports::check(settings.exports.back()));
  EXPECT_EQ(failure(mount("/late")), Failure::kNotFound);

  const std::string inner_disk = make_disk("inner");
  attach(disk, late());
  attach(inner_disk, late() + "/inner");
  refresh();
  const Handle top_directory = must(mount("/late"));
  const Handle inner = must(mount("/late/inner"));
  mounts.detach(late());
  refresh();
  EXPECT_EQ(failure(create(top_directory, "new")), Failure::kTryLater);
  EXPECT_EQ(failure(create(inner, "new")), Failure::kTryLater);
  EXPECT_TRUE(std::filesystem::is_empty(late()));

  attach(disk, late());
  attach(inner_disk, late() + "/inner");
  refresh();
  EXPECT_EQ(text_in(top_directory), "disk");
  EXPECT_EQ(text_in(inner), "inner");
}

TEST_P(LateDisks, MountpointMayBeAboveThePath) {
  std::filesystem::create_directories(late() + "/part");
  add_late_export().mountpoint = late();
  settings.exports.back().path = late() + "/part";
  reload();
  EXPECT_EQ(failure(mount("/late")), Failure::kNotFound);
  const std::string disk = make_disk("disk");
  std::filesystem::create_directory(disk + "/part");
  attach(disk, late());
  refresh();
  EXPECT_TRUE(mount("/late"));
}

TEST_P(LateDisks, ADiskThatIsMountedOverAnExportTakesItsPlace) {
  const std::string disk = make_disk("disk");
  watch();
  attach(disk, top);
  ASSERT_TRUE(eventually([&] { return withdrawals == 1; }));
  EXPECT_EQ(failure(create(root, "beneath")), Failure::kStale);
  EXPECT_EQ(text_in(must(mount("/data"))), "disk");
  mounts.detach(top);
  ASSERT_TRUE(eventually([&] { return withdrawals == 2; }));
  EXPECT_EQ(must(mount("/data")), root);
  EXPECT_TRUE(std::filesystem::is_empty(top));
}

TEST_P(LateDisks, AnotherMountOfTheSameDirectoryKeepsEveryHandle) {
  std::filesystem::create_directories(path("a/b"));
  write_local(path("a/b/file"), "text");
  must(attributes(root));
  mounts.bind(top, top);
  EXPECT_FALSE(refresh());
  EXPECT_EQ(text_in(must(look_up(find("a"), "b")).handle), "text");
}

TEST_P(LateDisks, OtherMountsChangeNothing) {
  std::filesystem::create_symlink(top, scratch + "/alias");
  settings.exports.push_back({.name = "/alias", .path = scratch + "/alias", .crossmnt = true});
  add_late_export();
  mounts.add_tmpfs(path("inner"));
  reload();
  const uint64_t edition = files->exports_edition();
  make_disk("elsewhere");
  EXPECT_FALSE(refresh());
  EXPECT_EQ(files->exports_edition(), edition);
}

}  // namespace
}  // namespace testing_local
