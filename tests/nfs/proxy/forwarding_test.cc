#include "nfs/proxy/reply_reader.h"
#include "tests/nfs/proxy/fixture.h"

namespace testing_upstream {
namespace {

using nfs::proxy::Stats;
using testing_rpc::TestClient;

constexpr uint32_t kMebibyte = 1 << 20;

class Forwarding : public ProxyTest {
 protected:
  static void expect_pooled_item(const ChunkedCall& chunked, const Wire& data) {
    ASSERT_EQ(chunked.items().size(), 1U);
    ASSERT_EQ(chunked.items()[0].slices.size(), 1U);
    const rpc::Bytes item = chunked.items()[0].slices[0].bytes();
    EXPECT_TRUE(Wire(item.begin(), item.end()) == data);
    EXPECT_TRUE(chunked.items()[0].slices[0]);
    EXPECT_TRUE(chunked.fills_a_write_chunk());
  }
};

TEST_F(Forwarding, PassesNfsAndAclCallsUnchangedOnOneConnection) {
  start();
  TestClient client(server.address);
  uint32_t xid = 0;
  for (const rpc::Procedure procedure : {kGetattr, kCompound, rpc::Procedure{100227, 3, 1}}) {
    const Wire call = plain_call(++xid, procedure);
    ASSERT_TRUE(client.send({call}));
    EXPECT_EQ(link().receive(), call);
    link().send(plain_reply(xid, 70));
    EXPECT_EQ(client.receive(), plain_reply(xid, 70));
  }
  EXPECT_EQ(stats().connects, 1U);
  EXPECT_EQ(stats().replies, 3U);
}

TEST_F(Forwarding, SplicesAReadChunkWithItsPadding) {
  settings.policy.identities.squash =
      nfs::access::Squash::kRoot;  // So that the header is rewritten.
  start();
  const Wire data = noise(5001);
  const Wire stream = Builder::call(1, kCompound).words({7, 5001, 8, 9}).wire();
  submit(stream, {}, {{stream.size() - 8, data}});
  EXPECT_EQ(link().receive(),
            Builder::call(1, kCompound).words({7}).opaque(data).words({8, 9}).wire());
}

TEST_F(Forwarding, PutsReadDataOfEverySizeInThePool) {
  start();
  uint32_t xid = 0;
  for (const uint32_t bytes : {0U, 1U, 3U, 4096U, 5001U, kMebibyte - 1, kMebibyte, 2U}) {
    const Wire data = noise(bytes);
    const uint32_t count = std::max(bytes, 4096U);
    for (const int kind : {0, 1, 2}) {
      ++xid;
      ChunkedCall& read =
          submit(kind < 2 ? read3_call(xid, count) : read4_call(xid, count), {count});
      relay(read, kind < 2 ? read3_reply(xid, data, kind == 0) : read4_reply(xid, data));
      expect_pooled_item(read, data);
      read.call.reset();
    }
  }
}

TEST_F(Forwarding, DoesNotCopyReadDataThatFollowsASmallReply) {
  start();
  const Wire data(4096, std::byte{7});
  for (uint32_t xid = 0; xid < 6; xid += 2) {
    relay(submit(plain_call(xid)), Builder::reply(xid).wire());
    ChunkedCall& read = submit(read3_call(xid + 1, 4096), {4096});
    relay(read, read3_reply(xid + 1, data));
    expect_pooled_item(read, data);
  }
  EXPECT_EQ(stats().copied_reply_bytes, 0U);
}

TEST_F(Forwarding, JoinsFragmentsOfAnySize) {
  start();
  const Wire data = noise(3001);
  uint32_t xid = 0;
  for (const size_t fragment_bytes : {1, 3, 4, 50, 1000}) {
    for (const bool with_chunk : {true, false}) {
      ChunkedCall& read = with_chunk ? submit(read4_call(++xid, 4096), {4096})
                                     : submit(plain_call(++xid), {}, {}, 8192);
      ASSERT_TRUE(link().receive());
      link().send_in_fragments(read4_reply(xid, data), fragment_bytes);
      ASSERT_TRUE(await(read));
      EXPECT_EQ(read.reply(), read4_reply(xid, data));
      if (with_chunk) expect_pooled_item(read, data);
    }
  }
}

TEST_F(Forwarding, MatchesRepliesInAnyOrder) {
  start();
  constexpr uint32_t kCalls = 40;
  std::vector<ChunkedCall*> reads;
  reads.reserve(kCalls);
  for (uint32_t xid = 0; xid < kCalls; ++xid)
    reads.push_back(&submit(read3_call(xid, 8192), {8192}));
  for (uint32_t i = 0; i < kCalls; ++i) ASSERT_TRUE(link().receive());
  for (uint32_t i = 0; i < kCalls; ++i) {
    const uint32_t xid = i * 7 % kCalls;
    link().send(read3_reply(xid, noise(5000 + xid)));
  }
  for (uint32_t xid = 0; xid < kCalls; ++xid) {
    ASSERT_TRUE(await(*reads[xid]));
    expect_pooled_item(*reads[xid], noise(5000 + xid));
  }
}

TEST_F(Forwarding, LeavesAWriteChunkUnusedWhenTheReadFails) {
  start();
  ChunkedCall& read = submit(read3_call(1, 8192), {8192});
  relay(read, Builder::reply(1).words({70, 1}).fixed(84).wire());
  EXPECT_TRUE(read.items().empty());
}

TEST_F(Forwarding, GivesALinksTextItsWriteChunk) {
  start();
  ChunkedCall& read = submit(plain_call(1, nfs3(nfs::Procedure3::kReadlink)), {4096});
  relay(read, Builder::reply(1).words({0, 0}).opaque(noise(11)).wire());
  expect_pooled_item(read, noise(11));
}

TEST_F(Forwarding, KeepsLargeRepliesOutOfTheHeap) {
  start();
  // With a reply chunk that foretells it, and without.
  for (const uint32_t room_bytes : {400'000U, 4096U}) {
    ChunkedCall& listing = submit(plain_call(room_bytes), {}, {}, room_bytes);
    relay(listing, Builder::reply(room_bytes).fixed(300'000).wire());
    EXPECT_LT(listing.call.reply.size(), 100U);
  }
  TestClient client(server.address);
  const Wire call = read4_call(3, kMebibyte);
  const Wire reply = read4_reply(3, noise(kMebibyte));
  const uint64_t pooled_before = stats().pooled_reply_bytes;
  ASSERT_TRUE(client.send({call}));
  const auto end = upstream.accept();
  ASSERT_TRUE(end->receive());
  end->send(reply);
  EXPECT_TRUE(client.receive() == reply);
  EXPECT_EQ(stats().pooled_reply_bytes - pooled_before, kMebibyte);
}

TEST_F(Forwarding, FailsOnlyTheCallWhoseReplyIsTooLarge) {
  start();
  ChunkedCall& read = submit(read3_call(1, 2 * kMebibyte), {2 * kMebibyte});
  ASSERT_TRUE(link().receive());
  link().send(read3_reply(1, Wire(2 * kMebibyte)));
  ASSERT_TRUE(await(read));
  EXPECT_EQ(status_of(read.reply()), rpc::Status::kSystemError);
  relay(submit(plain_call(2)), plain_reply(2));
}

TEST_F(Forwarding, SendsNoBytesThatATruncatedReplyLacks) {
  start();
  ChunkedCall& read = submit(read3_call(1, 8192), {8192});
  Wire reply = read3_reply(1, noise(8192));
  reply.resize(reply.size() - 4000);
  relay(read, reply);
  EXPECT_FALSE(read.fills_a_write_chunk());

  // In fragments, the shortfall shows only once the data is being read.
  ChunkedCall& again = submit(read3_call(1, 8192), {8192});
  ASSERT_TRUE(link().receive());
  link().send_in_fragments(reply, 1000);
  ASSERT_TRUE(await(again));
  EXPECT_TRUE(again.items().empty());
}

TEST_F(Forwarding, DropsAReplyThatMatchesNoCall) {
  start();
  ChunkedCall& call = submit(plain_call(1));
  link().send(read3_reply(99, noise(20'000)));
  relay(call, plain_reply(1));
  EXPECT_EQ(stats().dropped_replies, 1U);
}

TEST_F(Forwarding, PassesOnAResentVersion3CallAndGivesOneAnswer) {
  start();
  for (const rpc::Procedure& procedure : {kGetattr, kRename}) {
    const Wire call = plain_call(procedure.number, procedure);
    ChunkedCall& first = submit(call);
    EXPECT_EQ(link().receive(), call);
    EXPECT_FALSE(await(submit(call)));
    relay(first, plain_reply(procedure.number));
  }
  EXPECT_EQ(stats().forwarded_calls, 4U);
}

TEST_F(Forwarding, SendsOneCopyOfAVersion4CallThatIsStillUnanswered) {
  start();
  ChunkedCall& first = submit(read4_call(1, 8));
  ASSERT_TRUE(count_reaches(&Stats::forwarded_calls, 1));
  EXPECT_FALSE(await(submit(read4_call(1, 8))));
  relay(first, plain_reply(1));
  EXPECT_EQ(stats().forwarded_calls, 1U);
}

TEST_F(Forwarding, LowersVersion4SizesInAttributesAndSessions) {
  start();
  constexpr uint32_t kLeaseAndSizes = 1U << 10 | 1U << 27 | 1U << 30 | 1U << 31;
  const auto sizes = [](uint32_t high, uint32_t low) {
    return Builder::reply(1)
        .words({0, 0, 1})
        .result(Operation4::kGetAttributes)
        .words({1, kLeaseAndSizes, 28, 90, 7, 7, high, low, 0, 65536})
        .wire();
  };
  ChunkedCall& asking = submit(Builder::call(1, kCompound)
                                   .words({0, 1, 1})
                                   .operation(Operation4::kGetAttributes)
                                   .words({1, kLeaseAndSizes})
                                   .wire());
  ASSERT_TRUE(link().receive());
  link().send_in_fragments(sizes(1, 0), 12);
  ASSERT_TRUE(await(asking));
  EXPECT_EQ(asking.reply(), sizes(0, 1 << 20));

  const auto session = [](uint32_t bytes) {
    return Builder::reply(2)
        .words({0, 0, 1})
        .result(Operation4::kCreateSession)
        .fixed(24)
        .words({0, bytes, bytes, 4096, 8, 64, 0, 0, 4096, 4096, 0, 2, 1, 0})
        .wire();
  };
  ChunkedCall& creating = submit(
      Builder::call(2, kCompound).words({0, 1, 1}).operation(Operation4::kCreateSession).wire());
  ASSERT_TRUE(link().receive());
  link().send(session(64 << 20));
  ASSERT_TRUE(await(creating));
  EXPECT_EQ(creating.reply(), session(rpc::kMaxMessageBytes));
}

TEST_F(Forwarding, CallsFromItsSourceAddress) {
  settings.source_address = io::Address::parse("127.0.0.77");
  start();
  relay(submit(plain_call(1)), plain_reply(1));
  EXPECT_EQ(link().peer.host_text(), "127.0.0.77");
}

TEST_F(Forwarding, RefusesMountOnlyOnceTheUpstreamIsUpWithoutIt) {
  const MockUpstream no_mountd;
  settings.mount_port = no_mountd.port();
  start_proxy();
  ChunkedCall& mount = submit(plain_call(1, kMount));
  ASSERT_TRUE(count_reaches(&Stats::connect_failures, 2));
  upstream.listen();
  ASSERT_TRUE(await(mount));
  EXPECT_EQ(status_of(mount.reply()), rpc::Status::kProgramUnavailable);
}

TEST_F(Forwarding, LowersTransferSizesToWhatItCarries) {
  start();
  const auto sizes = [](uint32_t most) {
    return Builder::reply(1)
        .words({0, 0, most, most, 4096, most, 65536, 4096, 16384, ~0U, ~0U})
        .wire();
  };
  ChunkedCall& info = submit(plain_call(1, nfs3(nfs::Procedure3::kFsinfo)));
  ASSERT_TRUE(link().receive());
  link().send(sizes(64 * kMebibyte));
  ASSERT_TRUE(await(info));
  EXPECT_EQ(info.reply(), sizes(kMebibyte));
}

TEST_F(Forwarding, FindsMountThroughThePortmapperAndHangsUpAfterwards) {
  MockUpstream portmapper;
  MockUpstream mountd;
  portmapper.listen();
  mountd.listen();
  settings.portmap_port = portmapper.port();
  start();
  ChunkedCall& mount = submit(plain_call(1, kMount));
  const auto asked = portmapper.accept();
  asked->send(plain_reply(header_of(asked->receive().value()).xid, mountd.port()));
  first_link = mountd.accept();
  relay(mount, plain_reply(1));
  EXPECT_TRUE(link().is_closed_by_proxy());
  EXPECT_FALSE(chunked_client->is_closed());
}

TEST_F(Forwarding, UsesTheMountPortThatItIsGivenForEachCall) {
  MockUpstream mountd;
  mountd.listen();
  settings.mount_port = mountd.port();
  start();
  for (const uint32_t xid : {1, 2}) {
    ChunkedCall& mount = submit(plain_call(xid, kMount));
    first_link = mountd.accept();
    relay(mount, plain_reply(xid));
  }
}

TEST_F(Forwarding, RefusesToForwardToItself) {
  settings.addresses = {{"127.0.0.1", server.address.port()}};
  start();
  ChunkedCall& call = submit(plain_call(1));
  ASSERT_TRUE(await(call));
  EXPECT_EQ(status_of(call.reply()), rpc::Status::kSystemError);
  EXPECT_EQ(stats().connects, 1U);
}

class SmallPool : public ProxyTest {
 protected:
  SmallPool() : ProxyTest(8) {}
};

TEST_F(SmallPool, ASlowUpstreamHoldsCallsBackWithinTheCap) {
  start();
  constexpr uint32_t kCalls = 24;
  const Wire data(kMebibyte);
  std::vector<ChunkedCall*> reads;
  reads.reserve(kCalls);
  for (uint32_t xid = 0; xid < kCalls; ++xid) {
    reads.push_back(&submit(read3_call(xid, kMebibyte), {kMebibyte}));
  }
  ASSERT_TRUE(server.run_until([&] { return server.memory->stats().waits > 0; }));
  EXPECT_LT(stats().forwarded_calls, 8U);
  for (uint32_t i = 0; i < kCalls; ++i) {
    const uint32_t xid = header_of(link().receive().value()).xid;
    link().send(read3_reply(xid, data));
    ASSERT_TRUE(await(*reads[xid]));
    reads[xid]->call.reset();
  }
  EXPECT_LE(server.memory->stats().peak_leased_bytes, 8 * kMebibyte);
}

TEST_F(SmallPool, ReadDataThatFindsNoMemoryMakesTheClientResend) {
  start();
  ChunkedCall& read = submit(read3_call(1, 4096), {4096});
  ASSERT_TRUE(link().receive());
  std::vector<rpc::Reservation> everything;
  for (const size_t bytes : {kMebibyte, 16384U}) {
    while (rpc::Reservation reservation =
               chunked_client->account().try_reserve(bytes, rpc::MemoryKind::kData)) {
      everything.push_back(std::move(reservation));
    }
  }
  link().send(read3_reply(1, Wire(32768)));
  EXPECT_FALSE(await(read));
  EXPECT_TRUE(chunked_client->is_closed());
}

TEST_F(SmallPool, AnUnforeseenReplyNeverWaitsForMemory) {
  start();
  ChunkedCall& modest = submit(plain_call(1));
  ChunkedCall& huge = submit(plain_call(2));
  ASSERT_TRUE(count_reaches(&Stats::forwarded_calls, 2));
  std::vector<rpc::Reservation> everything;
  for (const size_t bytes : {kMebibyte, 16384U}) {
    while (rpc::Reservation reservation =
               chunked_client->account().try_reserve(bytes, rpc::MemoryKind::kData)) {
      everything.push_back(std::move(reservation));
    }
  }
  relay(modest, Builder::reply(1).fixed(65536).wire());
  link().send(Builder::reply(2).fixed(nfs::proxy::ReplyReader::kMaxStreamBytes).wire());
  EXPECT_FALSE(await(huge));
  EXPECT_TRUE(chunked_client->is_closed());
}

}  // namespace
}  // namespace testing_upstream
