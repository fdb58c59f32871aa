#include "nfs/local/mounts/mount_tree.h"

#include <gtest/gtest.h>
#include <sys/sysmacros.h>

namespace testing_nested {
namespace {

using nfs::local::Mount;
using nfs::local::MountTree;

constexpr std::string_view kMountInfo =
    "1 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
    "2 1 0:20 / /srv/a/hidden rw - tmpfs none rw\n"
    "3 1 0:21 / /srv/a rw - autofs auto rw\n"
    "4 3 8:17 /part /srv/a rw shared:2 master:3 - xfs /dev/sdb1 rw\n"
    "5 4 0:22 / /srv/a/deeper rw - tmpfs none rw\n"
    "6 1 0:23 / /srv/b\\040c\\134 rw - fuse.bindfs  rw\n"
    "7 1 0:24 / /srv2 rw - tmpfs none rw\n";

TEST(MountTree, APathIsInTheTopmostMount) {
  const MountTree tree(kMountInfo, 1);
  EXPECT_EQ(tree.id_at("/srv"), 1U);
  EXPECT_EQ(tree.id_at("/srv/a/hidden"), 4U);
  EXPECT_EQ(tree.id_at("/srv/a/deeper/file"), 5U);
  EXPECT_TRUE(tree.is_mount_point("/"));
  EXPECT_TRUE(tree.is_mount_point("/srv2"));
  EXPECT_FALSE(tree.is_mount_point("/srv/a/hidden"));
}

TEST(MountTree, GivesOnlyTheMountsThatALookUpComesTo) {
  const MountTree tree(kMountInfo, 1);
  EXPECT_EQ(tree.directly_below(1, "/srv"),
            (std::vector<Mount>{{4, makedev(8, 17), "/part", "/srv/a", "xfs"},
                                {6, makedev(0, 23), "/", "/srv/b c\\", "fuse.bindfs"}}));
  EXPECT_EQ(tree.directly_below(1, "/").size(), 3U);
}

TEST(MountTree, SurvivesATableThatChangedWhileItWasRead) {
  const MountTree tree("2 1 0:1 / /a rw - t s o\n1 2 0:2 / /a rw - t s o\n9 1 0:", 1);
  EXPECT_EQ(tree.id_at("/b"), 1U);
  EXPECT_LE(tree.id_at("/a"), 2U);
}

}  // namespace
}  // namespace testing_nested
