// Symlinks in the path that a client mounts.
#include "tests/nfs/nested/fixture.h"

namespace testing_local {
namespace {

class MountPaths : public MountingTest {
 protected:
  void add_link(const std::string& name, const std::string& target) {
    std::filesystem::create_symlink(target, path(name));
  }
};
INSTANTIATE_TEST_SUITE_P(, MountPaths, testing::Values(kModes[0], kModes[1]),
                         testing::PrintToStringParamName());

TEST_P(MountPaths, PassThroughSymlinksThatStayInside) {
  const Handle b = make_directory(make_directory(root, "a"), "b");
  const Handle c = make_directory(b, "c");
  add_link("relative", "a/b");
  add_link("absolute", path("a/b"));
  add_link("a/upwards", "../a/./b/");
  add_link("chained", "relative/../upwards");
  add_link("around", "../data/a/b");
  for (const std::string name : {"relative", "absolute", "a/upwards", "chained", "around"}) {
    EXPECT_EQ(must(mount("/data/" + name)), b) << name;
    EXPECT_EQ(must(mount("/data/" + name + "/c")), c) << name;
  }

  std::filesystem::create_symlink(top, scratch + "/alias");
  add_link("by-alias", scratch + "/alias/a/b");
  policy().path = scratch + "/alias";
  reload();
  EXPECT_EQ(must(mount("/data/by-alias")), b);
  EXPECT_EQ(must(mount("/data/absolute")), b);
}

TEST_P(MountPaths, NeverLeaveTheExport) {
  make_file("file");
  make_directory(root, "a");
  std::filesystem::create_directory(scratch + "/data2");
  add_link("up", "..");
  add_link("beside", scratch + "/data2");
  add_link("top", "../../../../../../../../..");
  add_link("here", ".");
  add_link("round", "a/../../state");
  add_link("absent-outside", "/no/such/place");
  add_link("loop", "loop");
  for (const std::string name :
       {"up", "beside", "top", "here/..", "round", "absent-outside", "loop"}) {
    EXPECT_EQ(failure(mount("/data/" + name)), Failure::kAccessDenied) << name;
  }
  add_link("to-file", "file");
  add_link("dangling", "missing");
  add_link("growing", "growing/" + std::string(200, 'x'));
  EXPECT_EQ(failure(mount("/data/to-file")), Failure::kNotDirectory);
  EXPECT_EQ(failure(mount("/data/dangling")), Failure::kNotFound);
  EXPECT_EQ(failure(mount("/data/growing")), Failure::kNameTooLong);
}

TEST_P(MountPaths, TakeTheRulesOfWhereTheyEnd) {
  make_directory(root, "guarded");
  add_link("link", "guarded");
  settings.exports.push_back({.name = "/data/guarded", .path = path("guarded"), .read_only = true});
  reload();
  EXPECT_EQ(failure(create(must(mount("/data/link")), "new")), Failure::kReadOnly);
}

TEST_P(MountPaths, CrossMountsOnlyWithCrossmnt) {
  const Handle a = make_directory(root, "a");
  attach(make_disk("disk"), path("inner"));
  add_link("in", "inner");
  add_link("inner/out", "../a");
  reload();
  EXPECT_EQ(failure(mount("/data/in")), Failure::kAccessDenied);
  policy().crossmnt = true;
  reload();
  EXPECT_EQ(text_in(must(mount("/data/in"))), "disk");
  EXPECT_EQ(must(mount("/data/inner/out")), a);
}

}  // namespace
}  // namespace testing_local
