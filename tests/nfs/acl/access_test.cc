#include "tests/nfs/v3/fixture.h"

namespace testing_nfs {
namespace {

using AccessRights = Served;

TEST_F(AccessRights, ToExtendedAttributesAreNotVersion3s) {
  Reply reply = client.call(Procedure::kAccess, root, UINT32_MAX);
  ASSERT_EQ(reply.status(), Status::kOk);
  EXPECT_TRUE(reply.post_op());
  EXPECT_EQ(reply.in.u32(), 0x1fU);
}

}  // namespace
}  // namespace testing_nfs
