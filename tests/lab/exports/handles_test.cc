#include "tests/lab/exports/fixture.h"

namespace lab {
namespace {

INSTANTIATE_TEST_SUITE_P(, Exports, testing::Values("kernel", "ours"),
                         [](const auto& server) { return server.param; });

TEST_P(Exports, HandlesFollowRenames) {
  ASSERT_EQ(mkdir("a", 0777), 0);
  ASSERT_EQ(mkdir("b", 0777), 0);
  ASSERT_EQ(put("a/file", "kept"), 0);
  const io::Fd file = open_file("a/file", O_RDONLY | O_DIRECT);
  const io::Fd folder = open_file("b", O_RDONLY);

  ASSERT_EQ(rename("a/file", "b/moved"), 0);
  EXPECT_EQ(reread(file), "kept");
  ASSERT_EQ(rename(on_disk("b").c_str(), on_disk("a/deeper").c_str()), 0);
  EXPECT_EQ(reread(file), "kept");
  ASSERT_EQ(rename(on_disk("a/deeper/moved").c_str(), on_disk("last").c_str()), 0);
  EXPECT_EQ(reread(file), "kept");
  EXPECT_EQ(error_of(mkdirat(folder.get(), "new", 0700)), 0);
  EXPECT_EQ(mode_of(on_disk("a/deeper/new")), 0700U);
}

TEST_P(Exports, AHandleOutlivesItsFirstName) {
  ASSERT_EQ(put("first", "kept"), 0);
  const io::Fd file = open_file("first", O_RDONLY | O_DIRECT);
  ASSERT_EQ(link(on_disk("first").c_str(), on_disk("second").c_str()), 0);
  ASSERT_EQ(unlink(on_disk("first").c_str()), 0);
  EXPECT_EQ(reread(file), "kept");
}

TEST_P(Exports, ADeletedFileIsStaleThoughItsInodeIsReused) {
  ASSERT_EQ(put(on_disk("old"), "old"), 0);
  const ino_t inode = status_of(on_disk("old")).st_ino;
  const io::Fd file = open_file("old", O_RDONLY | O_DIRECT);
  ASSERT_EQ(reread(file), "old");
  ASSERT_EQ(unlink(on_disk("old").c_str()), 0);

  // The number is free once the server has closed the file.
  const auto reuses_inode = [&] {
    unlink(on_disk("new").c_str());
    return put(on_disk("new"), "new") == 0 && status_of(on_disk("new")).st_ino == inode;
  };
  ASSERT_TRUE(eventually(reuses_inode));
  EXPECT_EQ(reread(file), "ESTALE");
  EXPECT_EQ(get("new"), "new");
}

TEST_P(Exports, ADeletedDirectoryIsStale) {
  ASSERT_EQ(mkdir("gone", 0777), 0);
  const io::Fd folder = open_file("gone", O_RDONLY);
  ASSERT_EQ(rmdir(on_disk("gone").c_str()), 0);
  EXPECT_EQ(error_of(mkdirat(folder.get(), "new", 0700)), ESTALE);
}

TEST_P(Exports, AnOpenFileOutlivesItsRemovalByTheSameClient) {
  ASSERT_EQ(put("file", "kept"), 0);
  const io::Fd file = open_file("file", O_RDONLY | O_DIRECT);
  ASSERT_EQ(unlink("file"), 0);
  EXPECT_EQ(reread(file), "kept");
}

}  // namespace
}  // namespace lab
