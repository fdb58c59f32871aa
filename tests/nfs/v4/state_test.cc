// Locks, delegations, leases and recovery.
#include "io/file.h"
#include "tests/nfs/v4/fixture.h"

namespace testing_nfs4 {
namespace {

constexpr uint32_t kRecall = 4;
constexpr uint32_t kNotifyLock = 13;
constexpr uint32_t kRevokedFlag = 0x40;

Status lock_whole(Client& locker, const Opened& file, bool reclaim = false) {
  return locker.on(file.handle, lock_op(kWriteLock, 0, kToEnd, file.stateid, "locker", reclaim))
      .status;
}

Opened open_delegated(Client& opener, const Handle& file) {
  return opener.open(file, open_op(kForReading, 0, kNoCreate, kByHandle));
}

class Locks : public Served4 {
 protected:
  bool is_locked_locally() {
    const io::Fd fd(open(scratch.path("data/file").c_str(), O_RDWR));
    struct flock lock{.l_type = F_WRLCK};
    return fcntl(fd.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
  }

  Handle file = make_file("file", "contents");
};

TEST_F(Locks, AConflictGivesTheRangeAndNamesOnlyTheClientsOwnHolders) {
  const Opened mine = first.open(file, kForBoth);
  const Words lock = first.on(file, lock_op(kWriteLock, 10, 5, mine.stateid)).at(kLock).words(4);
  EXPECT_TRUE(is_locked_locally());

  const auto other = another();
  const Opened theirs = other->open(file, kForReading);
  Reply denied = other->on(file, lock_op(kReadLock, 0, 11, theirs.stateid));
  EXPECT_EQ(denied.status, Status::kDenied);
  EXPECT_EQ(denied.at(kLock).words(8),
            words_of(uint64_t{10}, uint64_t{5}, kWriteLock, uint64_t{0}, ""));
  EXPECT_EQ(first.on(file, lock_op(kReadLock, 0, 11, mine.stateid, "second")).at(kLock).words(10),
            words_of(uint64_t{10}, uint64_t{5}, kWriteLock, first.id, "locker"));
  EXPECT_EQ(other->on(file, op(kLockT, kWriteLock, uint64_t{15}, kToEnd, uint64_t{0}, "")).status,
            Status::kOk);
  EXPECT_EQ(lock_whole(*other, theirs), Status::kOpenMode);
  EXPECT_EQ(other->on(file, lock_op(kReadLock, 5, 0, theirs.stateid)).status, Status::kInvalid);

  EXPECT_EQ(first.status_of({op(kFreeStateid, lock)}), Status::kLocksHeld);
  const Words freed =
      first.on(file, op(kLockU, kWriteLock, 0U, lock, uint64_t{0}, kToEnd)).at(kLockU).words(4);
  EXPECT_EQ(first.status_of({op(kFreeStateid, freed)}), Status::kOk);
  EXPECT_FALSE(is_locked_locally());
}

TEST_F(Locks, FreeingAnOwnerNeverTakesTheLockThatItsNamesakeAsksForMeanwhile) {
  const Opened mine = first.open(file, kForBoth);
  const Words lock = lock_op(kWriteLock, 0, kToEnd, mine.stateid);
  for (uint32_t round = 1; round <= 20; ++round) {
    Words stateid = first.on(file, lock).at(kLock).words(4);
    stateid = first.on(file, op(kLockU, kWriteLock, 0U, stateid, uint64_t{0}, kToEnd))
                  .at(kLockU)
                  .words(4);
    first.send({first.sequence_op(round, false, 1), op(kFreeStateid, stateid)});
    first.begin_call({op(kPutFh, file), lock});
    for (int replies = 0; replies < 2; ++replies) {
      const Reply reply = first.receive();
      const bool is_the_locks = reply.count == 3;
      ASSERT_TRUE(!is_the_locks || reply.status == Status::kOk) << round;
    }
    ASSERT_TRUE(is_locked_locally()) << round;
  }
}

TEST_F(Locks, RefusedOwnersLeaveNothingBehind) {
  const Opened mine = first.open(file, kForBoth);
  const Opened reading = first.open(file, open_op(kForReading, 0, kNoCreate, kByHandle, "reader"));
  ASSERT_EQ(lock_whole(first, mine), Status::kOk);
  const uint64_t before = service->stats().state_bytes;
  EXPECT_EQ(first.on(file, lock_op(kWriteLock, 0, 1, mine.stateid, "a")).status, Status::kDenied);
  EXPECT_EQ(first.on(file, lock_op(kWriteLock, 0, 1, mine.stateid, "b", true)).status,
            Status::kNoGrace);
  EXPECT_EQ(first.on(file, lock_op(kWriteLock, 0, 1, reading.stateid, "c")).status,
            Status::kOpenMode);
  EXPECT_EQ(service->stats().state_bytes, before);
}

TEST_F(Locks, AClientThatAReloadShutsOutLosesThem) {
  ASSERT_EQ(lock_whole(first, first.open(file, kForBoth)), Status::kOk);
  nfs::access::Export rules = export_of("/data", scratch.path("data"));
  reload({rules});
  EXPECT_EQ(service->stats().opens, 1U);
  rules.clients = {.this_machine = false};
  reload({rules});
  EXPECT_EQ(service->stats().opens, 0U);
  EXPECT_TRUE(server.run_until([&] { return !is_locked_locally(); }));
}

TEST_F(Locks, AWaiterIsCalledBackWhenTheHolderCloses) {
  const Opened mine = first.open(file, kForBoth);
  ASSERT_EQ(lock_whole(first, mine), Status::kOk);
  const auto other = another();
  const Words wait =
      lock_op(kWaitingWriteLock, 0, 1, other->open(file, kForBoth).stateid, "waiter");
  ASSERT_EQ(other->on(file, wait).status, Status::kDenied);

  EXPECT_EQ(first.close(mine), Status::kOk);
  const Callback callback = other->take_callback();
  EXPECT_EQ(callback.operation, kNotifyLock);
  EXPECT_EQ(callback.arguments, words_of(file, other->id, "waiter"));
  EXPECT_EQ(other->on(file, wait).status, Status::kOk);
}

class Recovery : public Locks {
 protected:
  Opened reclaim(Client& reclaimer) {
    return reclaimer.open(file, open_op(kForBoth, 0, kNoCreate, kReclaim));
  }
  bool in_grace() { return state_thread->grace().is_active(); }
  std::string record_path = scratch.path("state/v4-clients");
};

TEST_F(Recovery, TheRecordIsStoredBeforeTheFirstOpenIsAnswered) {
  ASSERT_EQ(first.open(file, kForBoth).status, Status::kOk);
  // `printf first | b2sum -l 128`
  EXPECT_EQ(scratch.get("state/v4-clients"),
            "nfs-rdma-proxy v4 clients 1\nv4:1c6616224336f5d2ea1e55c74768eac0\n");
}

TEST_F(Recovery, GraceKeepsOthersOutAndEndsWithTheLastReclaim) {
  ASSERT_EQ(lock_whole(first, first.open(file, kForBoth)), Status::kOk);
  restart();
  EXPECT_EQ(first.status_of({}), Status::kBadSession);

  Client newcomer(server.address, "newcomer");
  newcomer.connect();
  EXPECT_EQ(reclaim(newcomer).status, Status::kNoGrace);
  newcomer.finish_reclaiming();
  EXPECT_EQ(newcomer.open(file, kForBoth).status, Status::kGrace);

  first.connect();
  EXPECT_EQ(lock_whole(first, reclaim(first), true), Status::kOk);
  EXPECT_TRUE(in_grace());
  first.finish_reclaiming();
  EXPECT_FALSE(in_grace());
  EXPECT_EQ(reclaim(first).status, Status::kNoGrace);
  EXPECT_EQ(lock_whole(newcomer, newcomer.open(file, kForBoth)), Status::kDenied);
}

TEST_F(Recovery, ThereIsNoGraceIfNobodyHeldAnything) {
  ASSERT_EQ(first.close(first.open(file, kForBoth)), Status::kOk);
  restart();
  EXPECT_FALSE(in_grace());
  first.connect();
  EXPECT_EQ(first.open(file, kForBoth).status, Status::kGrace) << "before its RECLAIM_COMPLETE";
}

TEST_F(Recovery, ARestartDuringGraceForgetsNobody) {
  ASSERT_EQ(first.open(file, kForBoth).status, Status::kOk);
  restart();
  restart();
  first.connect();
  EXPECT_EQ(reclaim(first).status, Status::kOk);
}

TEST_F(Recovery, ADamagedOrNewerRecordIsRefusedAndLeftAsItIs) {
  for (const char* text :
       {"nfs-rdma-proxy v4 clients 2\n", "nfs-rdma-proxy v4 clients 1\nv4:12\n"}) {
    scratch.put("state/v4-clients", text);
    const auto opened = nfs::v4::Service::open(settings, *state_thread);
    ASSERT_FALSE(opened);
    EXPECT_TRUE(std::string(opened.error().message()).starts_with(record_path + " is damaged"));
    EXPECT_EQ(scratch.get("state/v4-clients"), text);
  }
}

class Expiry : public ShortLease {
 protected:
  bool is_recorded() {
    return testing_rpc::must(io::read_file(scratch.path("state/v4-clients"))).find(kFirst) !=
           std::string::npos;
  }

  static constexpr const char* kFirst = "v4:1c6616224336f5d2ea1e55c74768eac0";
  Handle file = make_file("file", "contents");
};

TEST_F(Expiry, ASilentClientKeepsItsLockUntilAnotherWantsIt) {
  const Opened mine = first.open(file, kForBoth);
  ASSERT_EQ(lock_whole(first, mine), Status::kOk);
  const auto other = another();
  const Opened theirs = other->open(file, kForBoth);
  EXPECT_EQ(lock_whole(*other, theirs), Status::kDenied);

  ASSERT_TRUE(eventually(*other, [&] { return !is_recorded(); }));
  EXPECT_EQ(first.write(file, mine.stateid, "C"), Status::kOk);
  EXPECT_EQ(lock_whole(*other, theirs), Status::kDenied);
  ASSERT_TRUE(eventually(first, [&] { return is_recorded(); }));

  EXPECT_TRUE(eventually(*other, [&] { return lock_whole(*other, theirs) == Status::kOk; }));
  EXPECT_FALSE(is_recorded()) << "it could reclaim the lock after a restart";
  EXPECT_EQ(first.status_of({}), Status::kBadSession);
  EXPECT_EQ(service->stats().evicted_clients, 1U);
}

TEST_F(Expiry, ASilentClientsDenialGivesWayToVersion3) {
  ASSERT_EQ(first.open(file, kForBoth, kForWriting).status, Status::kOk);
  EXPECT_TRUE(eventually(*another(), [&] {
    return client.status_of(testing_nfs::Procedure::kWrite, file, uint64_t{0}, 1U, 0U, "C") ==
           testing_nfs::Status::kOk;
  }));
  EXPECT_EQ(first.status_of({}), Status::kBadSession);
}

TEST_F(Expiry, ASilentClientWithNothingIsForgotten) {
  EXPECT_TRUE(server.run_until([&] { return service->stats().clients == 0; }));
}

TEST_F(Expiry, ADelegationThatIsNotReturnedIsRevoked) {
  const Opened mine = open_delegated(first, file);
  ASSERT_FALSE(mine.delegation.empty());
  ASSERT_EQ(chmod(scratch.path("data/file").c_str(), 0600), 0);
  ASSERT_EQ(first.take_callback().operation, kRecall);
  ASSERT_TRUE(eventually(first, [&] { return first.call({}).flags == kRevokedFlag; }));

  EXPECT_EQ(first.on(file, op(kRead, mine.delegation, uint64_t{0}, 1U)).status,
            Status::kDelegationRevoked);
  EXPECT_EQ(another()->open(file, kForWriting).status, Status::kOk);
  EXPECT_EQ(first.status_of({op(kFreeStateid, mine.delegation)}), Status::kOk);
  EXPECT_EQ(first.call({}).flags, 0U);
}

TEST_F(Expiry, ARevokedDelegationThatIsNeverFreedIsForgotten) {
  ASSERT_FALSE(open_delegated(first, file).delegation.empty());
  ASSERT_EQ(chmod(scratch.path("data/file").c_str(), 0600), 0);
  ASSERT_EQ(first.take_callback().operation, kRecall);
  ASSERT_TRUE(eventually(first, [&] { return first.call({}).flags == kRevokedFlag; }));
  EXPECT_TRUE(eventually(first, [&] { return first.call({}).flags == 0; }));
}

class Delegations : public Locks {
 protected:
  void SetUp() override {
    Locks::SetUp();
    held = open_delegated(first, file);
    ASSERT_FALSE(held.delegation.empty());
  }

  // As Linux does it.
  void expect_recall_and_return() {
    const Callback callback = first.take_callback();
    EXPECT_EQ(callback.operation, kRecall);
    EXPECT_EQ(callback.arguments, words_of(held.delegation, 0U, file));
    const Opened reopened =
        first.open(file, open_op(kForReading, 0, kNoCreate, words_of(5U, held.delegation)));
    EXPECT_EQ(reopened.status, Status::kOk);
    EXPECT_TRUE(reopened.delegation.empty());
    EXPECT_EQ(first.on(file, op(kDelegReturn, held.delegation)).status, Status::kOk);
  }

  Opened held;
};

TEST_F(Delegations, ReadersAndTheHoldersOwnLocksRecallNothing) {
  EXPECT_EQ(first.read(file, held.delegation), "contents");
  EXPECT_EQ(first.on(file, lock_op(kReadLock, 0, 1, held.stateid)).status, Status::kOk);
  EXPECT_FALSE(open_delegated(*another(), file).delegation.empty());
  EXPECT_EQ(scratch.get("data/file"), "contents");
  EXPECT_EQ(first.write(file, held.delegation, "x"), Status::kOpenMode);
  EXPECT_EQ(service->stats().delegations_recalled, 0U);
}

TEST_F(Delegations, AnotherClientsOpenWaitsForTheReturn) {
  const auto other = another();
  other->begin_call({op(kPutFh, file), open_op(kForWriting, 0, kNoCreate, kByHandle)});
  expect_recall_and_return();
  const Status status = other->finish_call().status;
  EXPECT_EQ(status == Status::kDelay ? other->open(file, kForWriting).status : status, Status::kOk);
}

TEST_F(Delegations, Version3ChangesNothingUntilTheReturn) {
  EXPECT_EQ(client.status_of(testing_nfs::Procedure::kRemove, root, "file"),
            testing_nfs::Status::kJukebox);
  EXPECT_TRUE(scratch.has("data/file"));
  expect_recall_and_return();
  EXPECT_EQ(client.status_of(testing_nfs::Procedure::kRemove, root, "file"),
            testing_nfs::Status::kOk);
}

TEST_F(Delegations, ALocalWriterRecallsItAndItIsNotGivenAgainSoon) {
  const std::string path = scratch.path("data/file");
  EXPECT_FALSE(io::Fd(open(path.c_str(), O_WRONLY | O_NONBLOCK)));
  expect_recall_and_return();
  EXPECT_TRUE(io::Fd(open(path.c_str(), O_WRONLY)));
  EXPECT_TRUE(open_delegated(first, file).delegation.empty());
}

TEST_F(Locks, AnOpenMadeUnderADelegationOutlastsALocalChmod) {
  first.uid = 4321;
  const Opened held = open_delegated(first, file);
  ASSERT_EQ(first.close(held), Status::kOk);
  ASSERT_EQ(chmod(scratch.path("data/file").c_str(), 0600), 0);
  ASSERT_EQ(first.take_callback().operation, kRecall);
  const Words claim = words_of(5U, held.delegation);
  const Opened again = first.open(file, open_op(kForReading, 0, kNoCreate, claim));
  ASSERT_EQ(again.status, Status::kOk);
  EXPECT_EQ(first.read(file, again.stateid), "contents");
}

TEST_F(Delegations, OneOfARemovedFileCanStillBeReturned) {
  ASSERT_EQ(first.close(held), Status::kOk);
  ASSERT_EQ(unlink(scratch.path("data/file").c_str()), 0);
  EXPECT_EQ(first.take_callback().operation, kRecall);
  EXPECT_EQ(first.open(file, kForReading).status, Status::kStale);
  EXPECT_EQ(first.status_of({op(kPutFh, file), op(kGetAttr, bitmap_of({4})),
                             op(kDelegReturn, held.delegation)}),
            Status::kOk);
}

TEST_F(Delegations, AnOpenThatDeniesReadingRecallsIt) {
  ASSERT_EQ(first.close(held), Status::kOk);
  const auto other = another();
  EXPECT_EQ(other->open(file, kForReading, kForReading).status, Status::kDelay);
  EXPECT_EQ(first.take_callback().operation, kRecall);
  EXPECT_EQ(first.on(file, op(kDelegReturn, held.delegation)).status, Status::kOk);
  EXPECT_EQ(other->open(file, kForReading, kForReading).status, Status::kOk);
}

TEST_F(Delegations, NoneIsGivenWithoutABackchannelOrOnceTheyAreOff) {
  Client deaf(server.address, "deaf");
  deaf.has_backchannel = false;
  deaf.mount();
  EXPECT_TRUE(open_delegated(deaf, file).delegation.empty());

  nfs::access::Export without = export_of("/data", scratch.path("data"));
  without.delegations = nfs::access::Delegations::kOff;
  reload({without});
  expect_recall_and_return();
  EXPECT_TRUE(open_delegated(first, make_file("other", "")).delegation.empty());
}

}  // namespace
}  // namespace testing_nfs4
