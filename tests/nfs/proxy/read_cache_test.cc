// The read cache, as its clients and its upstream see it.
#include "tests/nfs/proxy/model_upstream.h"

namespace testing_upstream {
namespace {

class ReadCache : public CachingProxy, public testing::WithParamInterface<uint32_t> {
 protected:
  const uint32_t version = GetParam();
};
INSTANTIATE_TEST_SUITE_P(Versions, ReadCache, testing::Values(3, 4));

TEST_P(ReadCache, AHitIsCheckedWithAShortReadAndSentFromTheBufferThatItCameIn) {
  start();
  const ModelFile& file = add_file(1, 2 * kBlock + 3);
  const auto buffer_of_first_block = [&] {
    const Reading reading = begin_read(version, 1, 0, kBlock);
    link().send(answer_to_hold_back());
    EXPECT_TRUE(await(*reading.call) && reading.call->fills_a_write_chunk());
    return reading.call->items()[0].slices[0].data();
  };
  const std::byte* const filled = buffer_of_first_block();
  EXPECT_EQ(buffer_of_first_block(), filled);
  EXPECT_EQ(sent_bytes, kBlock + 512);

  EXPECT_EQ(cost_of_reading(1, version), 1U);
  const ReadResult across = finish(begin_read(version, 1, kBlock + 5, kBlock));
  EXPECT_TRUE(across.at_end &&
              across.data == Wire(file.data.begin() + kBlock + 5, file.data.end()));
  EXPECT_EQ(stats().cache.misses, 3U);
  EXPECT_EQ(stats().cache.used_bytes, 2 * kBlock + 4096) << "the last bytes keep no large buffer";
}

TEST_P(ReadCache, AChangeShowsAtTheNextRead) {
  start();
  ModelFile& file = add_file(1, 2 * kBlock);
  read(version, 1);
  change(file, kBlock - 1);
  EXPECT_EQ(cost_of_reading(1, version), 2U);
  EXPECT_EQ(stats().cache.outdated_hits, 1U);
}

TEST_P(ReadCache, AUserWhomTheUpstreamRefusesGetsNothing) {
  start();
  add_file(1, kBlock).only_reader = user.uid;
  read(version, 1);
  ++user.uid;
  EXPECT_EQ(finish(begin_read(version, 1, 0, kBlock)).status, kAccessDenied);
}

TEST_P(ReadCache, ANewFileIsNotKeptWhileItCouldChangeUnseen) {
  settings.timeouts.settle = std::chrono::hours(1);
  start();
  ModelFile& file = add_file(1, kBlock);
  file.changed_seconds = seconds_ago(0);
  read(version, 1);
  file.data.back() = ~file.data.back();  // In the same tick.
  EXPECT_EQ(cost_of_reading(1, version), 1U);
  EXPECT_EQ(stats().cache.unsettled_bytes, 2 * kBlock);
}

TEST_P(ReadCache, ANewFileIsKeptOnceWatchedButNotAcrossALostUpstream) {
  settings.timeouts.settle = {};
  start();
  add_file(1, kBlock).changed_seconds = seconds_ago(0);
  add_file(2, kBlock);
  read(version, 2);
  for (const size_t cost : {1, 1, 0}) EXPECT_EQ(cost_of_reading(1, version), cost);
  first_link.reset();
  ASSERT_TRUE(server.run_until([&] { return chunked_client->is_closed(); }));
  chunked_client = std::make_shared<ChunkedClient>(server.endpoint);
  EXPECT_EQ(cost_of_reading(1, version), 1U);
  EXPECT_EQ(cost_of_reading(2, version), 0U);
}

TEST_P(ReadCache, ANewFileIsNotKeptOnceAClientHasGivenUpOnTheUpstream) {
  settings.timeouts.settle = {};
  start();
  add_file(1, kBlock).changed_seconds = seconds_ago(0);
  for (const size_t cost : {1, 1, 0}) EXPECT_EQ(cost_of_reading(1, version), cost);
  begin_read(version, 1, 0, kBlock);
  answer_to_hold_back();
  chunked_client->close("it has waited long enough");
  ASSERT_TRUE(link().is_closed_by_proxy());
  first_link.reset();
  chunked_client = std::make_shared<ChunkedClient>(server.endpoint);
  EXPECT_EQ(cost_of_reading(1, version), 1U);
}

TEST_P(ReadCache, AnUpstreamThatIsRemovedLastsAsLongAsItsHitsAndFills) {
  upstream.listen();
  proxy = must(nfs::proxy::Proxy::create(settings, *server.memory));
  const auto destroy = [this](rpc::ProgramSet* programs) {
    std::default_delete<rpc::ProgramSet>()(programs);
    proxy.reset();
  };
  rpc::ServiceTable& services = server.endpoint.services();
  const rpc::ServiceId id =
      services.add({.program_set = {proxy->make_programs().release(), destroy}});
  chunked_client = std::make_shared<ChunkedClient>(server.endpoint);
  const ModelFile& file = add_file(1, 2 * kBlock);
  read(version, 1, 0, kBlock);
  const Reading unsent = begin_read(version, 1, 0, kBlock);
  link().send(answer_to_hold_back());
  ASSERT_TRUE(await(*unsent.call));
  // A hit, a fill, and one that waits for the fill.
  const std::array waiting{begin_read(version, 1, 0, kBlock),
                           begin_read(version, 1, kBlock, kBlock),
                           begin_read(version, 1, kBlock, kBlock)};
  ASSERT_TRUE(count_reaches(&nfs::proxy::Stats::calls_in_flight, 2));

  proxy->set_cache({});
  services.remove(id);
  server.endpoint.close_unadmitted();
  chunked_client.reset();
  for (const Reading& reading : waiting) {
    EXPECT_FALSE(await(*reading.call));
    reading.call->call.reset();
  }
  ASSERT_TRUE(proxy);
  EXPECT_TRUE(finish(unsent).data == Wire(file.data.begin(), file.data.begin() + kBlock));
  EXPECT_TRUE(server.run_until([&] { return !proxy; }));
  EXPECT_EQ(server.pool->stats().live_buffers, 0U);
}

TEST_P(ReadCache, OldTimesCountForNothingOnceTheUpstreamsClockIsSeenToLag) {
  settings.timeouts.settle = std::chrono::hours(1);
  start();
  ModelFile& file = add_file(1, kBlock);
  read(version, 1);
  ++file.changes;
  read(version, 1);
  EXPECT_EQ(stats().cache.used_bytes, 0U);
}

TEST_P(ReadCache, AWriteThroughTheProxyDropsTheFileAndAFetchThatItOvertook) {
  start();
  add_file(1, kBlock);
  const auto write = [&] {
    finish(submit(call_on(1, nfs::Procedure3::kWrite).words({9999}).wire()));
  };
  read(version, 1);
  write();
  const Reading overtaken = begin_read(version, 1, 0, kBlock);
  const Wire late = answer_to_hold_back();
  write();
  link().send(late);
  EXPECT_EQ(finish(overtaken).data.size(), kBlock);
  EXPECT_EQ(cost_of_reading(1, version), 1U);
}

TEST_P(ReadCache, ReadersOfOneColdBlockShareItsFetch) {
  start();
  const ModelFile& file = add_file(1, kBlock);
  std::vector<Reading> readers(8);
  for (Reading& reader : readers) reader = begin_read(version, 1, 0, kBlock);
  for (const Reading& reader : readers) EXPECT_TRUE(finish(reader).data == file.data);
  EXPECT_EQ(sent_bytes, kBlock + 7 * 512);
}

TEST_P(ReadCache, AHitCountsAgainstItsClientUntilItHasLeft) {
  start();
  add_file(1, kBlock);
  read(version, 1);
  const Reading small = begin_read(version, 1, 0, 1);
  EXPECT_GE(chunked_client->account().stats().held_bytes, kBlock);
  finish(small);
  EXPECT_EQ(chunked_client->account().stats().held_bytes, 0U);
}

TEST_F(CachingProxy, AScanDisplacesNothingAndANewSetIsTakenUp) {
  start();
  add_file(1, 20 * kBlock);
  add_file(2, 100 * kBlock);
  add_file(3, 20 * kBlock);
  read(3, 1);
  read(3, 2);
  EXPECT_EQ(cost_of_reading(1), 0U);
  read(3, 3);
  read(3, 3);
  EXPECT_EQ(cost_of_reading(3), 0U);
  EXPECT_LE(stats().cache.used_bytes, settings.cache.size_bytes);
}

TEST_F(CachingProxy, ALoopThatIsTooLargeStillHitsOnMostOfIt) {
  start();
  add_file(1, 40 * kBlock);
  read(3, 1);
  for (int pass = 0; pass < 4; ++pass) EXPECT_LE(cost_of_reading(1), 13U) << pass;
  EXPECT_GT(stats().cache.refetched_bytes, 0U);
  proxy->set_cache({});
  EXPECT_EQ(stats().cache.used_bytes, 0U);
  EXPECT_EQ(cost_of_reading(1), 40U);
}

TEST_F(CachingProxy, ReadPlusIsRefusedSoThatTheClientUsesRead) {
  start();
  ChunkedCall& call = submit(Builder::call(1, kCompound)
                                 .words({0, 2, 2})
                                 .operation(Operation4::kSequence)
                                 .fixed(32)
                                 .operation(Operation4::kReadPlus)
                                 .fixed(28)
                                 .wire());
  ASSERT_TRUE(link().receive());
  link().send(Builder::reply(1).words({0, 0, 1}).result(Operation4::kSequence).fixed(36).wire());
  ASSERT_TRUE(await(call));
  EXPECT_EQ(call.reply(), Builder::reply(1)
                              .words({10004, 0, 2})
                              .result(Operation4::kSequence)
                              .fixed(36)
                              .result(Operation4::kReadPlus, 10004)
                              .wire());
}

TEST_F(CachingProxy, ReadPlusPassesUnderKerberosWhichIsNotCached) {
  start();
  const Wire call = Builder::gss_call(1, kCompound, 1)
                        .words({0, 2, 2})
                        .operation(Operation4::kSequence)
                        .fixed(32)
                        .operation(Operation4::kReadPlus)
                        .fixed(28)
                        .wire();
  submit(call);
  EXPECT_TRUE(link().receive() == call);
}

TEST_F(CachingProxy, TheCacheGivesWayToALowerMaxSize) {
  settings.cache.size_bytes = 64 << 20;
  start();
  add_file(1, 160 * kBlock);
  read(3, 1);
  const rdmapool::PoolSettings smaller = testing_rpc::TestServer::small_pool(4);
  ASSERT_GT(server.pool->stats().registered_bytes, 2 * smaller.max_size);
  ASSERT_TRUE(server.pool->reconfigure(smaller));
  server.memory->update_budget();
  EXPECT_TRUE(
      server.run_until([&] { return server.pool->stats().registered_bytes <= smaller.max_size; }));
  EXPECT_GT(stats().cache.used_bytes, 0U);
}

TEST_F(CachingProxy, ASessionWithNoRoomForTheVersionGetsTheCallAsItCame) {
  start();
  const ModelFile& file = add_file(1, kBlock);
  const Reading reading = begin_read(4, 1, 0, kBlock);
  const uint32_t xid = header_of(link().receive().value()).xid;
  ++calls_taken;
  link().send(Builder::reply(xid).words({10070, 0, 1}).result(Operation4::kSequence, 10070).wire());
  EXPECT_TRUE(finish(reading).data == file.data);
}

class TrustedUpstream : public CachingProxy {
 protected:
  TrustedUpstream() {
    settings.policy.read_only = true;
    settings.cache.trust = std::chrono::hours(1);
  }

  Wire attributes_of(uint32_t file) {
    const Wire reply = finish(submit(call_on(file, nfs::Procedure3::kGetattr).wire()));
    return {reply.begin() + 4, reply.end()};
  }
};

TEST_F(TrustedUpstream, IsNotAskedAgainForTheSameUser) {
  start();
  add_file(1, 2 * kBlock).only_reader = user.uid;
  const Wire attributes = attributes_of(1);
  read(3, 1);
  const uint64_t asked = calls_taken;
  EXPECT_EQ(attributes_of(1), attributes);
  EXPECT_EQ(cost_of_reading(1), 0U);
  EXPECT_EQ(calls_taken, asked);
  EXPECT_EQ(stats().cache.trusted_answers, 3U);
  ++user.uid;
  EXPECT_EQ(finish(begin_read(3, 1, 0, kBlock)).status, kAccessDenied);
}

TEST_F(TrustedUpstream, NeverGivesOldDataOnceNewAttributesHavePassed) {
  start();
  ModelFile& file = add_file(1, kBlock);
  read(3, 1);
  change(file, kBlock - 1);
  attributes_of(1);
  EXPECT_EQ(cost_of_reading(1), 1U);
}

TEST_F(TrustedUpstream, KeepsNoOldDataThatANewerAnswerOvertook) {
  start();
  for (const uint32_t number : {1, 2}) {
    ModelFile& file = add_file(number, 2 * kBlock);
    const Reading overtaken = begin_read(3, number, 0, kBlock);
    const Wire late = answer_to_hold_back();
    change(file, kBlock - 1);
    if (number == 1) attributes_of(number);
    if (number == 2) read(3, number, kBlock);
    link().send(late);
    finish(overtaken);
    EXPECT_TRUE(read(3, number) == file.data) << number;
  }
}

TEST_F(TrustedUpstream, IsAskedAgainOnceTheTimeIsUp) {
  settings.cache.trust = std::chrono::milliseconds(20);
  start();
  ModelFile& file = add_file(1, kBlock);
  const Wire before = attributes_of(1);
  read(3, 1);
  change(file, kBlock - 1);
  server.run(io::sleep_for(settings.cache.trust));
  EXPECT_EQ(cost_of_reading(1), 1U);
  EXPECT_NE(attributes_of(1), before);
}

class FullPool : public CachingProxy {
 protected:
  FullPool() : CachingProxy(4) { settings.cache.size_bytes = 64 << 20; }
};

TEST_F(FullPool, TheCacheGivesWayAndStillHitsOnALoop) {
  start();
  add_file(1, 80 * kBlock);
  read(3, 1);
  read(3, 1);
  EXPECT_LT(cost_of_reading(1), 50U);
  EXPECT_TRUE(chunked_client->account().try_reserve(1 << 20, rpc::MemoryKind::kData));
  EXPECT_GT(stats().cache.evictions_for_calls, 0U);
  EXPECT_EQ(server.memory->stats().waits, 0U);
  EXPECT_LE(server.pool->stats().peak_registered_bytes, 4U << 20);
}

TEST_F(FullPool, EveryReplyIsWhatTheFileHeldWhenTheUpstreamAnsweredIt) {
  settings.timeouts.settle = {};
  keeps_history = true;
  start();
  constexpr uint32_t kFiles = 12;
  constexpr uint32_t kFileBytes = 7 * kBlock;
  for (uint32_t number = 0; number < kFiles; ++number) add_file(number, kFileBytes);
  std::mt19937 random(1);
  const auto below = [&](uint32_t limit) { return static_cast<uint32_t>(random() % limit); };
  for (int round = 0; round < 150; ++round) {
    std::vector<std::pair<Reading, uint32_t>> readings(1 + below(6));
    for (auto& [reading, offset] : readings) {
      offset = below(4) == 0 ? below(kFileBytes) : below(7) * kBlock;
      reading = begin_read(3 + below(2), below(below(2) == 0 ? 2 : kFiles), offset,
                           below(4) == 0 ? 1 + below(3 * kBlock) : kBlock);
    }
    // Answers overtake each other, and files change between them.
    std::vector<Wire> answers;
    while (auto answer = take_call()) {
      answers.push_back(std::move(*answer));
      if (below(12) == 0) change(files[below(3)], below(kFileBytes));
    }
    std::shuffle(answers.begin(), answers.end(), random);
    for (const Wire& answer : answers) link().send(answer);
    for (const auto& [reading, offset] : readings) {
      const uint32_t xid = header_of(reading.call->stream).xid;
      const ReadResult result = finish(reading);
      const Wire& truth = file_when_answered.at(xid).data;
      ASSERT_FALSE(result.data.empty()) << round;
      ASSERT_EQ(result.at_end, offset + result.data.size() == kFileBytes) << round;
      ASSERT_EQ(std::memcmp(result.data.data(), &truth[offset], result.data.size()), 0) << round;
    }
    file_when_answered.clear();
  }
  const nfs::proxy::CacheStats cache = stats().cache;
  EXPECT_TRUE(cache.hits > 50 && cache.outdated_hits > 5 && cache.evictions_for_calls > 5)
      << cache.hits << ' ' << cache.outdated_hits << ' ' << cache.evictions_for_calls;
}

}  // namespace
}  // namespace testing_upstream
