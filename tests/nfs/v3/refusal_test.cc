#include "tests/nfs/v3/fixture.h"

namespace testing_nfs {
namespace {

class Refusals : public Served {};

TEST_F(Refusals, TakeNoRoomInTheReplyCacheWhileOtherFailuresDo) {
  const io::Counter& replayed = server.endpoint.counters().replayed_replies;
  const Handle forged(rpc::as_bytes("not a handle"));
  EXPECT_EQ(client.status_of(Procedure::kRemove, forged, "absent"), Status::kBadHandle);
  EXPECT_EQ(client.send(client.last_call).status(), Status::kBadHandle);
  EXPECT_EQ(replayed.get(), 0);
  EXPECT_EQ(client.status_of(Procedure::kRemove, root, "absent"), Status::kNoEnt);
  EXPECT_EQ(client.send(client.last_call).status(), Status::kNoEnt);
  EXPECT_EQ(replayed.get(), 1);
}

}  // namespace
}  // namespace testing_nfs
