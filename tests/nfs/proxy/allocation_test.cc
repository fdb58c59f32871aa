// The sanitizers have allocators of their own, and under them nothing is recycled.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

#include "tests/allocation_counter.h"
#include "tests/nfs/proxy/fixture.h"

namespace testing_upstream {
namespace {

class Warm : public ProxyTest {
 protected:
  // The loop runs within one task, since entering it allocates.
  io::Task<size_t> allocations_in(int rounds, ChunkedCall& chunked, const Wire& reply) {
    UpstreamEnd& end = *first_link;
    const rpc::Message answer{reply};
    const bool is_read = chunked.read_chunks.items().empty();
    const size_t before = heap_allocations;
    for (int round = 0; round < rounds; ++round) {
      chunked.call.reset();
      if (is_read) chunked.call.room.write_chunk_bytes.push_back(kBytes);
      chunked_client->serve(chunked);
      const auto begun = co_await end.reader.next_record();
      const auto read = co_await end.reader.read(received);
      const auto sent = co_await end.writer.send(answer);
      while (!chunked.answered) co_await io::sleep_for(std::chrono::microseconds(1));
      if (!begun || !read || !sent || !*chunked.answered) co_return SIZE_MAX;
    }
    co_return heap_allocations - before;
  }

  void expect_no_allocation(ChunkedCall& chunked, const Wire& reply) {
    relay(chunked, reply);
    server.run(allocations_in(20, chunked, reply));
    const uint64_t before = stats().replies;
    EXPECT_EQ(server.run(allocations_in(50, chunked, reply)), 0U);
    EXPECT_EQ(stats().replies - before, 50U);
  }

  static constexpr uint32_t kBytes = 8192;
  Wire received = Wire(2 * kBytes);
};

TEST_F(Warm, AReadAllocatesNothing) {
  settings.policy.identities.squash = nfs::access::Squash::kRoot;
  start();
  expect_no_allocation(submit(read3_call(1, kBytes), {kBytes}), read3_reply(1, noise(kBytes)));
  expect_no_allocation(submit(read4_call(2, kBytes), {kBytes}), read4_reply(2, noise(kBytes)));
}

TEST_F(Warm, AWatchedReadAllocatesNothing) {
  start();
  rpc::LoadWindow window;
  server.endpoint.load().watch(window);
  expect_no_allocation(submit(read4_call(1, kBytes), {kBytes}), read4_reply(1, noise(kBytes)));
  ASSERT_EQ(window.files.entries().size(), 1U);
  EXPECT_EQ(window.files.entries()[0].load.calls, 71U);
}

TEST_F(Warm, AReadFromTheCacheAllocatesNothing) {
  settings.cache.size_bytes = 1 << 20;
  start();
  const auto reply = [data = noise(kBytes)](uint32_t bytes) {
    return Builder::reply(1)
        .words({0, 1, 1, 0, 1, 0, 0, 0, kBytes})
        .fixed(40)
        .words({1, 0, 1, 0, bytes, bytes == kBytes})
        .opaque({data.begin(), data.begin() + bytes})
        .wire();
  };
  ChunkedCall& read = submit(read3_call(1, kBytes), {kBytes});
  relay(read, reply(kBytes));
  const Wire checked = reply(512);
  server.run(allocations_in(20, read, checked));
  EXPECT_EQ(server.run(allocations_in(50, read, checked)), 0U);
  EXPECT_EQ(stats().cache.hits, 70U);
  EXPECT_EQ(read.reply(), reply(kBytes));
}

TEST_F(Warm, AWriteAllocatesNothing) {
  settings.policy.identities.squash = nfs::access::Squash::kRoot;
  start();
  constexpr uint32_t kWrite4 = 38;
  const Wire data = noise(kBytes);
  const Wire stream = Builder::call(1, kCompound).words({0, 1, 1, kWrite4, kBytes}).wire();
  expect_no_allocation(submit(stream, {}, {{stream.size(), data}}), plain_reply(1));
}

}  // namespace
}  // namespace testing_upstream

#endif
