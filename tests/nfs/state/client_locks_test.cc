#include "tests/nfs/state/state_fixture.h"

namespace nfs::state {
namespace {

class ClientLocksTest : public testing_locks::StateThreadTest {
 protected:
  using Count = std::atomic<int>;

  LockRequest of(const std::string& client, ByteRange range = {},
                 LockMode mode = LockMode::kExclusive) const {
    return {file_.handle(), {client, "owner"}, {range, mode}};
  }
  Outcome lock(const LockRequest& request) {
    return run(locks().lock(request, file_.open())).outcome;
  }
  Outcome poll(const LockRequest& request) {
    return run(locks().lock(request, file_.open(), [this] { ++told_; })).outcome;
  }
  Outcome test(const LockRequest& request) {
    return run(locks().test(request, file_.open())).outcome;
  }
  void unlock(const LockRequest& request) { run(locks().unlock(request)); }
  bool holds_any(const std::string& client) {
    return run(locks().holds_any(file_.handle(), of(client).owner));
  }
  void expire(const std::string& client, bool stays_expired = true) {
    locks().mark_expired(client, [this, stays_expired] {
      ++revocations_;
      return stays_expired;
    });
  }
  bool reaches(const Count& count, int value) {
    return run_until([&] { return count == value; });
  }

  testing_locks::ScratchFile file_;
  Count told_ = 0;
  Count revocations_ = 0;
};

TEST_F(ClientLocksTest, AConflictNamesItsOwnerUnlessThatIsALocalProcess) {
  const io::Fd local = file_.open();
  ASSERT_TRUE(testing_locks::lock_locally(local, F_WRLCK, 20, 5));
  ASSERT_EQ(lock(of("a", {0, 9})), Outcome::kGranted);
  auto answer = run(locks().lock(of("b", {5, 5}), file_.open()));
  ASSERT_TRUE(answer.conflict);
  EXPECT_EQ(answer.conflict->lock.range, (ByteRange{0, 9}));
  EXPECT_EQ(answer.conflict->owner, of("a").owner);
  answer = run(locks().lock(of("b", {10, 30}), file_.open()));
  ASSERT_TRUE(answer.conflict);
  EXPECT_EQ(answer.conflict->lock.range, (ByteRange{20, 24}));
  EXPECT_FALSE(answer.conflict->owner);
}

TEST_F(ClientLocksTest, APollKeepsItsPlaceAndTheLockIsSetAsideForIt) {
  ASSERT_EQ(lock(of("a")), Outcome::kGranted);
  for (const char* client : {"b", "c", "b"}) ASSERT_EQ(poll(of(client)), Outcome::kWaiting);
  unlock(of("a"));
  ASSERT_TRUE(reaches(told_, 1));
  EXPECT_FALSE(holds_any("b"));
  EXPECT_EQ(poll(of("c")), Outcome::kWaiting);
  EXPECT_EQ(poll(of("b")), Outcome::kGranted);
  EXPECT_TRUE(holds_any("b"));
}

TEST_F(ClientLocksTest, AnOfferThatIsNotAskedForPassesOn) {
  settings_.offer_patience = kMoment;
  restart();
  ASSERT_EQ(lock(of("a")), Outcome::kGranted);
  for (const char* client : {"b", "c"}) ASSERT_EQ(poll(of(client)), Outcome::kWaiting);
  unlock(of("a"));
  EXPECT_TRUE(reaches(told_, 2));
  EXPECT_TRUE(run_until([&] { return locks().counts().files == 0; }));
}

TEST_F(ClientLocksTest, AWaitEndsIfItIsNotRepeatedOrIsAskedForWithoutWaiting) {
  ASSERT_EQ(lock(of("a")), Outcome::kGranted);
  ASSERT_EQ(poll(of("b")), Outcome::kWaiting);
  EXPECT_EQ(lock(of("b")), Outcome::kConflict);
  EXPECT_EQ(locks().counts().waiters, 0);

  settings_.poll_patience = kMoment;
  restart();
  ASSERT_EQ(lock(of("a")), Outcome::kGranted);
  ASSERT_EQ(poll(of("b")), Outcome::kWaiting);
  EXPECT_TRUE(run_until([&] { return locks().counts().waiters == 0; }));
}

TEST_F(ClientLocksTest, AnUnlockDoesNotLeaveTheRestOfAnOfferBehind) {
  ASSERT_EQ(lock(of("a", {10, 19})), Outcome::kGranted);
  ASSERT_EQ(lock(of("b", {0, 9})), Outcome::kGranted);
  ASSERT_EQ(poll(of("b", {0, 19})), Outcome::kWaiting);
  unlock(of("a"));
  unlock(of("b", {0, 9}));
  EXPECT_EQ(locks().counts().files, 0);
}

TEST_F(ClientLocksTest, AnOfferDoesNotWeakenWhatItsOwnerHolds) {
  ASSERT_EQ(lock(of("a", {10, 19})), Outcome::kGranted);
  ASSERT_EQ(lock(of("b", {0, 9})), Outcome::kGranted);
  ASSERT_EQ(poll(of("b", {0, 19}, LockMode::kShared)), Outcome::kWaiting);
  unlock(of("a"));
  ASSERT_TRUE(reaches(told_, 1));
  EXPECT_EQ(lock(of("c", {0, 0}, LockMode::kShared)), Outcome::kConflict);
  EXPECT_EQ(poll(of("b", {0, 19}, LockMode::kShared)), Outcome::kGranted);
  EXPECT_EQ(lock(of("c", {0, 0}, LockMode::kShared)), Outcome::kGranted);
}

io::Task<> lock_and_ignore(io::Task<ClientLocks::Answer> locking) { co_await locking; }

TEST_F(ClientLocksTest, AReleaseComesAfterEarlierCallsAndBeforeLaterOnes) {
  io::spawn(lock_and_ignore(locks().lock(of("a"), file_.open())));
  locks().release_client("a");
  EXPECT_EQ(lock(of("b")), Outcome::kGranted);
  ASSERT_EQ(poll(of("c")), Outcome::kWaiting);
  locks().release_owner(file_.handle(), of("c").owner);
  locks().release_owner(file_.handle(), of("b").owner);
  EXPECT_EQ(test(of("d")), Outcome::kGranted);
  EXPECT_EQ(locks().counts().files, 0);
}

TEST_F(ClientLocksTest, AnExpiredClientLosesAllItsLocksOnlyWhenOneIsInTheWay) {
  const testing_locks::ScratchFile other;
  LockRequest elsewhere = of("a");
  elsewhere.file = other.handle();
  ASSERT_EQ(run(locks().lock(elsewhere, other.open())).outcome, Outcome::kGranted);
  ASSERT_EQ(lock(of("a", {0, 9})), Outcome::kGranted);
  ASSERT_EQ(lock(of("b", {10, 19})), Outcome::kGranted);
  ASSERT_EQ(poll(of("a", {10, 19})), Outcome::kWaiting);
  expire("a");
  EXPECT_EQ(lock(of("c", {10, 29})), Outcome::kConflict);
  EXPECT_EQ(revocations_, 0);
  EXPECT_EQ(locks().counts().waiters, 0);
  EXPECT_EQ(test(of("c", {0, 0})), Outcome::kGranted);
  EXPECT_EQ(revocations_, 1);
  EXPECT_FALSE(run(locks().holds_any(elsewhere.file, elsewhere.owner)));
}

TEST_F(ClientLocksTest, AClientThatHasRenewedKeepsItsLocks) {
  ASSERT_EQ(lock(of("a")), Outcome::kGranted);
  expire("a");
  locks().mark_renewed("a");
  EXPECT_EQ(lock(of("b")), Outcome::kConflict);
  expire("a", false);
  EXPECT_EQ(lock(of("b")), Outcome::kConflict);
  EXPECT_EQ(lock(of("b")), Outcome::kConflict);
  EXPECT_EQ(revocations_, 1);
}

TEST_F(ClientLocksTest, NobodyWaitsForAnExpiredClient) {
  for (const char* client : {"a", "b", "c"}) {
    ASSERT_EQ(lock(of(client, {}, LockMode::kShared)), Outcome::kGranted);
  }
  expire("b");
  ASSERT_EQ(poll(of("d")), Outcome::kWaiting);
  EXPECT_EQ(revocations_, 1);
  unlock(of("a"));
  expire("c");
  EXPECT_TRUE(reaches(told_, 1));
  EXPECT_EQ(poll(of("d")), Outcome::kGranted);
}

}  // namespace
}  // namespace nfs::state
