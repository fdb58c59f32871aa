// Compounds, clients and sessions.
#include "tests/nfs/v4/fixture.h"

namespace testing_nfs4 {
namespace {

using Sessions = Served4;

TEST_F(Sessions, OnlyTheOfferedMinorVersionsAreServed) {
  settings.highest_minor_version = 1;
  restart();
  for (const uint32_t minor : {0U, 2U, 3U}) {
    first.minor_version = minor;
    const Reply reply = first.bare({op(kPutRootFh)});
    EXPECT_EQ(reply.status, Status::kMinorVersionMismatch) << minor;
    EXPECT_EQ(reply.count, 0U);
  }
  first.minor_version = 1;
  first.mount();
  EXPECT_EQ(first.on(root, op(kListXattrs, uint64_t{0}, 999U)).status, Status::kIllegalOperation);
}

TEST_F(Sessions, OperationsOutOfPlaceGetTheirErrors) {
  EXPECT_EQ(first.bare({op(kPutRootFh)}).status, Status::kNotInSession);
  EXPECT_EQ(first.bare({op(kDestroyClientId, first.id), op(kPutRootFh)}).status,
            Status::kNotOnlyOperation);
  EXPECT_EQ(first.status_of({first.sequence_op(9)}), Status::kSequencePosition);
  EXPECT_EQ(first.status_of({op(kGetFh)}), Status::kNoFileHandle);
  EXPECT_EQ(first.status_of({op(kPutRootFh), op(kRestoreFh)}), Status::kNoFileHandle);
  EXPECT_EQ(first.status_of({op(kOpenConfirm)}), Status::kNotSupported);
  EXPECT_EQ(first.status_of({{2}}), Status::kIllegalOperation);
  EXPECT_EQ(first.status_of({op(kPutFh, "abc")}), Status::kBadHandle);

  const Reply reply = first.call({op(kPutRootFh), op(kLookup, "absent"), op(kGetFh)});
  EXPECT_EQ(reply.status, Status::kNotFound);
  EXPECT_EQ(reply.count, 3U) << "nothing follows the operation that failed";
}

TEST_F(Sessions, AnOperationThatIsCutShortChangesNothing) {
  make_file("file", "contents");
  const Words create = words_of(1U, 0U, attributes({4}, {0, 0}));
  for (const Words& whole :
       {op(kRemove, "file"), op(kRename, "file", "other"), op(kCreate, 2U, "other", kNoAttributes),
        open_op(kForBoth, 0, create, words_of(0U, "file")), op(kSetXattr, 0U, "name", "value")}) {
    for (size_t size = 1; size < whole.size(); ++size) {
      const Words cut(whole.begin(), whole.begin() + static_cast<ptrdiff_t>(size));
      EXPECT_EQ(first.status_of({op(kPutFh, root), op(kSaveFh), cut}), Status::kBadXdr)
          << whole.front() << " cut to " << size;
    }
  }
  EXPECT_EQ(scratch.get("data/file"), "contents");
  EXPECT_FALSE(scratch.has("data/other"));
}

TEST_F(Sessions, ARepeatGetsTheFirstReplyOnAnyConnection) {
  make_file("file", "");
  const std::vector<Words> remove = {first.sequence_op(2, true), op(kPutFh, root),
                                     op(kRemove, "file")};
  const Reply original = first.bare(remove);
  ASSERT_EQ(original.status, Status::kOk);
  scratch.put("data/file", "a new one");

  Client elsewhere(server.address, "first");
  const Reply repeat = elsewhere.bare(remove);
  EXPECT_EQ(rpc::as_text(repeat.bytes).substr(4), rpc::as_text(original.bytes).substr(4));
  EXPECT_TRUE(scratch.has("data/file"));

  EXPECT_EQ(first.bare({first.sequence_op(2), op(kPutRootFh)}).status, Status::kFalseRetry);
  EXPECT_EQ(first.bare({first.sequence_op(4)}).status, Status::kMisordered);
  EXPECT_EQ(first.bare({first.sequence_op(1)}).status, Status::kMisordered);
  EXPECT_EQ(first.bare({first.sequence_op(1, false, 64)}).status, Status::kBadSlot);
}

TEST_F(Sessions, ARepeatWaitsForTheCallThatStillRuns) {
  const std::vector<Words> make = {first.sequence_op(2, true), op(kPutFh, root),
                                   op(kCreate, 2U, "folder", kNoAttributes)};
  first.send(make);
  first.send(make);
  EXPECT_EQ(first.receive().status, Status::kOk);
  EXPECT_EQ(first.receive().status, Status::kOk);
}

TEST_F(Sessions, FileDataIsNotKeptForARepeat) {
  const Handle file = make_file("file", "contents");
  const std::vector<Words> read = {first.sequence_op(2), op(kPutFh, file),
                                   op(kRead, kAnonymous, uint64_t{0}, 99U)};
  EXPECT_EQ(first.bare(read).status, Status::kOk);
  const Reply repeat = first.bare(read);
  EXPECT_EQ(repeat.status, Status::kRetryUncached);
  EXPECT_EQ(repeat.count, 2U);
}

TEST_F(Sessions, LinuxGetsRoomForWholeMebibytes) {
  EXPECT_EQ(first.granted, (Words{0, first.fore[1], first.fore[2], 2048, 8, 64, 0}));
  const Handle file = make_file("file", "");
  const std::string data(1 << 20, 'x');
  EXPECT_EQ(first.write(file, kAnonymous, data), Status::kOk);
  EXPECT_EQ(first.read(file, kAnonymous).size(), data.size());
}

TEST_F(Sessions, TheSessionsLimitsHold) {
  make_file("file", "");
  Client small(server.address, "small");
  small.fore = {0, 400, 200, 116, 4, 2, 0};
  small.mount();
  const Words every_time = op(kGetAttr, bitmap_of({47, 52, 53}));
  EXPECT_EQ(small.status_of({op(kPutFh, root), every_time, every_time}), Status::kReplyTooBig);

  const Words next = small.sequence_op(small.sequence + 1, true);
  EXPECT_EQ(small.bare({next, op(kLookup, std::string(400, 'x'))}).status, Status::kRequestTooBig);
  EXPECT_EQ(small.bare({next, op(kGetFh), op(kGetFh), op(kGetFh), op(kGetFh)}).status,
            Status::kTooManyOperations);
  EXPECT_EQ(small.bare({next, op(kPutFh, root), op(kRemove, "file")}).status,
            Status::kReplyTooBigToCache);
  EXPECT_TRUE(scratch.has("data/file")) << "it ran, although its reply could not be kept";
}

TEST_F(Sessions, ARebootEndsTheEarlierLifeOnceItIsConfirmed) {
  const Handle file = make_file("file", "");
  ASSERT_EQ(first.open(file, kForBoth, kForBoth).status, Status::kOk);
  Client rebooted(server.address, "first");
  ASSERT_EQ(rebooted.exchange_id(), Status::kOk);
  EXPECT_EQ(rebooted.id, first.id) << "the same verifier is the same client, as in trunking";
  EXPECT_EQ(rebooted.server_owner, first.server_owner);

  rebooted.verifier = 2;
  ASSERT_EQ(rebooted.exchange_id(), Status::kOk);
  EXPECT_EQ(first.status_of({}), Status::kOk);
  ASSERT_EQ(rebooted.create_session(), Status::kOk);
  EXPECT_EQ(first.status_of({}), Status::kBadSession);
  rebooted.finish_reclaiming();
  EXPECT_EQ(rebooted.open(file, kForBoth).status, Status::kOk);
}

TEST_F(Sessions, AnotherUserCannotTakeOverAClient) {
  Client thief(server.address, "first");
  thief.uid = 4242;
  thief.verifier = 2;
  EXPECT_EQ(thief.exchange_id(), Status::kClientIdInUse);
}

TEST_F(Sessions, UnmountingLeavesNothing) {
  EXPECT_EQ(first.bare({op(kDestroyClientId, first.id)}).status, Status::kClientIdBusy);
  Client elsewhere(server.address, "");
  EXPECT_EQ(elsewhere.bare({op(kDestroySession, first.session)}).status,
            Status::kConnectionNotBound);
  EXPECT_EQ(first.bare({op(kDestroySession, first.session)}).status, Status::kOk);
  EXPECT_EQ(first.bare({op(kDestroyClientId, first.id)}).status, Status::kOk);
  EXPECT_EQ(service->stats().clients, 0U);
  EXPECT_EQ(service->stats().state_bytes, 0U);
}

TEST_F(Sessions, ALostBackchannelIsReportedUntilAnotherIsBound) {
  constexpr uint32_t kPathDown = 0x201;
  first.session = another()->session;
  first.sequence = 1;
  EXPECT_TRUE(server.run_until([&] { return first.call({}).flags == kPathDown; }));
  EXPECT_EQ(first.bare({op(kBindConn, first.session, 3U, 0U)}).status, Status::kOk);
  EXPECT_EQ(first.call({}).flags, 0U);
}

TEST_F(Sessions, OneAddressCannotTakeTheOthersRoom) {
  settings.max_state_bytes = 4 << 20;
  restart();
  Client greedy(server.address, "", "127.0.0.2");
  Status status = Status::kOk;
  for (int count = 0; status == Status::kOk && count < 1000; ++count) {
    greedy.name = std::to_string(count);
    status = greedy.exchange_id();
    if (status == Status::kOk) status = greedy.create_session();
  }
  EXPECT_EQ(status, Status::kDelay);
  EXPECT_EQ(greedy.granted[5], 8U) << "fewer slots come first";
  EXPECT_LE(service->stats().state_bytes, settings.max_state_bytes / 8);
  first.mount();
  EXPECT_EQ(first.granted[5], 64U);
}

TEST_F(Sessions, OperationsAreCounted) {
  first.look_up({"data"});
  std::map<std::string_view, uint64_t> counts;
  const nfs::v4::Stats stats = service->stats();
  for (const auto& operation : stats.operations)
    counts[operation.name] = operation.by_worker.at(0)->calls.get();
  EXPECT_EQ(counts["SEQUENCE"], 2U);
  EXPECT_EQ(counts["LOOKUP"], 1U);
  EXPECT_EQ(counts.at("READ"), 0U);
}

}  // namespace
}  // namespace testing_nfs4
