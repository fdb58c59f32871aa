#include "tests/nfs/nested/private_mounts.h"
#include "tests/server/process/fixture.h"

namespace testing_server {
namespace {

TEST_F(Program, ServesADiskThatIsMountedAfterTheStart) {
  testing_nested::PrivateMounts disks;
  if (!disks) GTEST_SKIP() << disks.kRequirement;
  start();
  disks.add_tmpfs(data_);
  scratch_.make_folder("data/on-the-disk");
  EXPECT_TRUE(server_->logs("has become another file system"));
  EXPECT_TRUE(mounts("/data/on-the-disk"));
  disks.detach_all();
}

}  // namespace
}  // namespace testing_server
