#include "nfs/proxy/call_plan.h"
#include "tests/nfs/proxy/fixture.h"

namespace testing_upstream {
namespace {

Wire change4(uint32_t xid, Operation4 change) {
  return Builder::call(xid, kCompound)
      .words({0, 0, 2})
      .operation(Operation4::kPutRootHandle)
      .operation(change)
      .wire();
}

class CacheGroups : public ProxyTest {};

TEST_F(CacheGroups, AVersion4RenameCompetesWithNoOtherKindOfChange) {
  const auto group_of = [](const Wire& call) {
    return nfs::proxy::plan_call(header_of(call), call).reply_cache_group;
  };
  const uint32_t renames = group_of(change4(1, Operation4::kRename));
  EXPECT_EQ(renames, group_of(plain_call(1, kRename)));
  for (uint32_t code = 0; code < 64; ++code) {
    if (Operation4{code} == Operation4::kRename) continue;
    EXPECT_NE(group_of(change4(1, Operation4{code})) % 16, renames) << code;
  }
  EXPECT_EQ(group_of(change4(1, Operation4::kWrite)), group_of(plain_call(1, kWrite)));
}

TEST_F(CacheGroups, Version4WritesDoNotPushOutARename) {
  start();
  rpc::ReplyCache small_cache(4);
  rpc::Endpoint endpoint(*server.memory, small_cache, {});
  const auto programs = proxy->make_programs();
  endpoint.add_service(*programs);
  chunked_client = std::make_shared<ChunkedClient>(endpoint);

  std::deque<ChunkedCall*> calls{&submit(change4(1, Operation4::kRename))};
  relay(*calls.back(), plain_reply(1));
  for (uint32_t xid = 2; xid < 20; ++xid) {
    relay(*calls.emplace_back(&submit(change4(xid, Operation4::kWrite))), plain_reply(xid));
  }
  calls.push_back(&submit(change4(1, Operation4::kRename)));
  EXPECT_EQ(endpoint.counters().replayed_replies.get(), 1);

  std::exchange(chunked_client, nullptr)->close("the test is over");
  for (ChunkedCall* chunked : calls) {
    await(*chunked);
    chunked->call.reset();
  }
  server.run(endpoint.shut_down(io::Duration::zero()));
}

}  // namespace
}  // namespace testing_upstream
