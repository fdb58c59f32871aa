#include <sys/file.h>

#include "tests/nfs/state/lock_fixture.h"

namespace nfs::state {
namespace {

using testing_locks::lock_locally;
using testing_locks::ScratchFile;
using Outcome = LockTable::Outcome;
using enum LockMode;

class LockTableTest : public testing::Test {
 protected:
  LockRequest request(const std::string& client, LockMode mode, ByteRange range = {}) const {
    return {file_.handle(), {client, "owner", 1}, {range, mode}};
  }
  Outcome lock(const LockRequest& wanted) { return table_.lock(wanted, file_.open()); }
  Outcome wait(const LockRequest& wanted) {
    return table_.lock(wanted, file_.open(), [this, client = wanted.owner.client](WaitId id) {
      offered_to_ += client;
      last_offer_ = id;
    });
  }
  bool can_flock(int operation) { return flock(file_.open().get(), operation | LOCK_NB) == 0; }

  ScratchFile file_;
  LockTable table_{
      {.locks_per_client = 3, .waiters_per_client = 2, .files_per_client = 2, .files = 3}};
  std::string offered_to_;
  WaitId last_offer_{};
};

TEST_F(LockTableTest, WaitersAreServedInTurnAndARepeatKeepsItsPlace) {
  ASSERT_EQ(lock(request("a", kExclusive)), Outcome::kGranted);
  for (const char* client : {"d", "b", "c", "d"}) {
    ASSERT_EQ(wait(request(client, kExclusive)), Outcome::kWaiting);
  }
  EXPECT_FALSE(table_.needs_retry());
  for (const char* client : {"a", "d", "b", "c"}) table_.unlock(request(client, kExclusive));
  EXPECT_EQ(offered_to_, "dbc");
  EXPECT_EQ(table_.counts().files, 0);
}

TEST_F(LockTableTest, TheClientsOfOneHostShareItsLimits) {
  const auto of_host = [&](const char* client, uint64_t byte) {
    LockRequest wanted = request(client, kExclusive, {byte, byte});
    wanted.owner.host = "192.0.2.1";
    return wanted;
  };
  for (const uint64_t byte : {0, 2, 4}) ASSERT_EQ(lock(of_host("a", byte)), Outcome::kGranted);
  EXPECT_EQ(lock(of_host("b", 6)), Outcome::kOverLimit);
  EXPECT_TRUE(table_.has_client("a") && !table_.has_client("b"));
  table_.release_client(file_.handle(), "a");
  EXPECT_EQ(lock(of_host("b", 6)), Outcome::kGranted);
}

TEST_F(LockTableTest, TheWholeTableIsBoundedAndItsSecondHalfIsForModestClients) {
  LockTable table({.locks_per_client = 512, .files_per_client = 1, .files = 1, .locks = 100});
  uint64_t next_byte = 0;
  const auto take_all_it_can = [&](const std::string& client) {
    size_t taken = 0;
    for (; taken < 1000; ++taken, next_byte += 2) {
      const LockRequest wanted{file_.handle(), {client}, {{next_byte, next_byte}}};
      if (table.lock(wanted, file_.open()) != Outcome::kGranted) break;
    }
    return taken;
  };
  EXPECT_EQ(take_all_it_can("greedy"), 50U);
  EXPECT_EQ(take_all_it_can("modest"), 2U);
  for (int client = 0; client < 50; ++client) take_all_it_can(std::to_string(client));
  EXPECT_EQ(table.counts().locks, 100U);
}

TEST_F(LockTableTest, AWholeFileLockExcludesBothKindsOfLocalLock) {
  ASSERT_EQ(lock(request("a", kShared)), Outcome::kGranted);
  EXPECT_TRUE(can_flock(LOCK_SH));
  EXPECT_FALSE(can_flock(LOCK_EX));
  ASSERT_EQ(lock(request("a", kExclusive)), Outcome::kGranted);
  EXPECT_FALSE(can_flock(LOCK_SH));
  EXPECT_FALSE(lock_locally(file_.open(), F_RDLCK, 1'000'000, 1));
  table_.unlock(request("a", kShared, {0, 9}));
  EXPECT_TRUE(can_flock(LOCK_EX));
}

TEST_F(LockTableTest, AnUpgradeThatALocalFlockPreventsKeepsTheSharedLock) {
  ASSERT_EQ(lock(request("a", kShared)), Outcome::kGranted);
  {
    const io::Fd local = file_.open();
    ASSERT_EQ(flock(local.get(), LOCK_SH), 0);
    EXPECT_EQ(lock(request("a", kExclusive)), Outcome::kConflict);
    EXPECT_TRUE(lock_locally(local, F_RDLCK));
  }
  EXPECT_FALSE(can_flock(LOCK_EX));
}

TEST_F(LockTableTest, AWaiterBehindALocalProcessComesBeforeANewcomer) {
  const io::Fd local = file_.open();
  ASSERT_TRUE(lock_locally(local, F_WRLCK, 5, 10));
  const auto conflict = table_.test(request("a", kShared), file_.open());
  ASSERT_TRUE(conflict);
  EXPECT_EQ(conflict->lock, (LockedRange{{5, 14}, kExclusive}));
  ASSERT_EQ(wait(request("a", kExclusive)), Outcome::kWaiting);
  table_.retry(file_.handle());
  EXPECT_TRUE(table_.needs_retry());
  EXPECT_TRUE(can_flock(LOCK_EX));

  ASSERT_TRUE(lock_locally(local, F_UNLCK));
  EXPECT_EQ(lock(request("b", kExclusive)), Outcome::kConflict);
  EXPECT_EQ(offered_to_, "a");
  EXPECT_FALSE(table_.needs_retry());
}

TEST_F(LockTableTest, ADeclinedUpgradeLeavesTheSharedLock) {
  ASSERT_EQ(lock(request("a", kShared, {0, 9})), Outcome::kGranted);
  ASSERT_EQ(lock(request("b", kShared)), Outcome::kGranted);
  ASSERT_EQ(wait(request("a", kExclusive)), Outcome::kWaiting);
  table_.unlock(request("b", kShared));
  ASSERT_TRUE(table_.holds(request("a", kExclusive)));
  table_.decline(last_offer_);
  EXPECT_TRUE(table_.holds(request("a", kShared, {0, 9})));
  EXPECT_TRUE(lock_locally(file_.open(), F_WRLCK, 10, 0));
  EXPECT_FALSE(lock_locally(file_.open(), F_WRLCK, 9, 1));
}

TEST_F(LockTableTest, AnOfferThatTheOwnerHasAskedForAgainCannotBeDeclined) {
  ASSERT_EQ(lock(request("a", kExclusive)), Outcome::kGranted);
  ASSERT_EQ(wait(request("b", kExclusive)), Outcome::kWaiting);
  table_.unlock(request("a", kExclusive));
  ASSERT_EQ(wait(request("b", kExclusive)), Outcome::kGranted);
  table_.decline(last_offer_);
  EXPECT_TRUE(table_.holds(request("b", kExclusive)));
}

TEST_F(LockTableTest, ACycleOfWaitersIsADeadlock) {
  const std::array<std::string, 3> clients = {"a", "b", "c"};
  for (uint64_t i = 0; i < 3; ++i) lock(request(clients[i], kExclusive, {i, i}));
  EXPECT_EQ(wait(request("a", kExclusive, {1, 1})), Outcome::kWaiting);
  EXPECT_EQ(wait(request("b", kExclusive, {2, 2})), Outcome::kWaiting);
  EXPECT_EQ(wait(request("c", kExclusive, {0, 0})), Outcome::kDeadlock);
}

TEST_F(LockTableTest, LocksAndWaitersAreBoundedForEachClient) {
  for (const uint64_t first : {0, 10, 20}) {
    ASSERT_EQ(lock(request("a", kExclusive, {first, first + 4})), Outcome::kGranted);
  }
  EXPECT_EQ(lock(request("a", kExclusive, {30, 30})), Outcome::kOverLimit);
  EXPECT_EQ(table_.unlock(request("a", kExclusive, {2, 2})), Outcome::kOverLimit);
  EXPECT_EQ(lock(request("a", kExclusive, {25, 26})), Outcome::kGranted);  // It merges.
  EXPECT_EQ(lock(request("b", kExclusive, {30, 30})), Outcome::kGranted);
  EXPECT_EQ(wait(request("b", kShared, {0, 0})), Outcome::kWaiting);
  EXPECT_EQ(wait(request("b", kShared, {1, 1})), Outcome::kWaiting);
  EXPECT_EQ(wait(request("b", kShared, {2, 2})), Outcome::kOverLimit);
}

TEST_F(LockTableTest, FilesAreBoundedForEachClientAndInAll) {
  const std::array<ScratchFile, 4> files;
  const auto lock_file = [&](const std::string& client, size_t index) {
    return table_.lock({files[index].handle(), {client}}, files[index].open());
  };
  EXPECT_EQ(lock_file("a", 0), Outcome::kGranted);
  EXPECT_EQ(lock_file("a", 1), Outcome::kGranted);
  EXPECT_EQ(lock_file("a", 2), Outcome::kOverLimit);
  EXPECT_EQ(lock_file("b", 2), Outcome::kGranted);
  EXPECT_EQ(lock_file("b", 3), Outcome::kOverLimit);
}

TEST_F(LockTableTest, ARebootSparesTheLocksOfTheNewLife) {
  LockRequest fresh = request("a", kExclusive, {10, 19});
  fresh.owner.process = 2;
  fresh.boot = 3;
  ASSERT_EQ(lock(request("a", kExclusive, {0, 9})), Outcome::kGranted);
  ASSERT_EQ(lock(fresh), Outcome::kGranted);
  ASSERT_EQ(wait(request("a", kShared, {10, 10})), Outcome::kWaiting);
  ASSERT_EQ(wait(request("b", kExclusive, {0, 0})), Outcome::kWaiting);
  table_.release_client(file_.handle(), "a", 3);
  EXPECT_EQ(offered_to_, "b");
  EXPECT_TRUE(table_.holds(fresh));
  EXPECT_EQ(table_.counts().waiters, 1);
}

TEST_F(LockTableTest, LocksMoveToADescriptorThatCanTakeExclusiveOnes) {
  ASSERT_EQ(table_.lock(request("a", kShared, {0, 9}), file_.open(O_RDONLY)), Outcome::kGranted);
  EXPECT_EQ(table_.lock(request("b", kExclusive, {10, 19}), file_.open(O_RDONLY)),
            Outcome::kFailed);
  EXPECT_EQ(lock(request("b", kExclusive, {10, 19})), Outcome::kGranted);
  EXPECT_FALSE(lock_locally(file_.open(), F_WRLCK, 0, 1));
}

TEST_F(LockTableTest, AnOwnersNewLifeDoesNotInheritItsOldLocksOrWaits) {
  const auto in_life = [&](uint32_t boot, ByteRange range) {
    LockRequest wanted = request("a", kExclusive, range);
    wanted.boot = boot;
    return wanted;
  };
  ASSERT_EQ(lock(request("b", kExclusive, {20, 29})), Outcome::kGranted);
  ASSERT_EQ(lock(in_life(1, {0, 9})), Outcome::kGranted);
  ASSERT_EQ(wait(in_life(1, {20, 29})), Outcome::kWaiting);
  ASSERT_EQ(wait(request("c", kExclusive, {0, 0})), Outcome::kWaiting);
  ASSERT_EQ(lock(in_life(3, {10, 19})), Outcome::kGranted);
  table_.unlock(request("b", kExclusive));
  table_.release_client(file_.handle(), "a", 3);
  EXPECT_EQ(offered_to_, "c");
  EXPECT_TRUE(table_.holds(in_life(3, {10, 19})));
  EXPECT_TRUE(lock_locally(file_.open(), F_WRLCK, 1, 9));
}

TEST_F(LockTableTest, AnUnknownBootIsNotTakenForAnotherLife) {
  LockRequest known = request("a", kExclusive, {10, 19});
  known.boot = 3;
  ASSERT_EQ(lock(request("a", kExclusive, {0, 9})), Outcome::kGranted);
  ASSERT_EQ(lock(known), Outcome::kGranted);
  ASSERT_EQ(lock(request("a", kExclusive, {20, 29})), Outcome::kGranted);
  table_.release_client(file_.handle(), "a", 3);
  EXPECT_TRUE(table_.holds(request("a", kExclusive, {0, 29})));
}

// Owner "b" is offered bytes 0 to 9, and then 5 to 14.
class OverlappingOffersTest : public LockTableTest {
 protected:
  void offer_both(LockMode second_mode = kExclusive) {
    ASSERT_EQ(lock(request("a", kExclusive)), Outcome::kGranted);
    const auto note = [this](WaitId id) { offers_.push_back(id); };
    table_.lock(request("b", kExclusive, {0, 9}), file_.open(), note);
    table_.lock(request("b", second_mode, {5, 14}), file_.open(), note);
    table_.unlock(request("a", kExclusive));
    ASSERT_EQ(offers_.size(), 2);
  }

  std::vector<WaitId> offers_;
};

TEST_F(OverlappingOffersTest, BothStandAndCanBeDeclinedInEitherOrder) {
  for (const size_t first : {0, 1}) {
    offers_.clear();
    ASSERT_NO_FATAL_FAILURE(offer_both());
    EXPECT_TRUE(table_.is_offered(offers_[0]) && table_.is_offered(offers_[1]));
    table_.decline(offers_[first]);
    EXPECT_TRUE(table_.holds(request("b", kExclusive, {5, 9})));
    table_.decline(offers_[1 - first]);
    EXPECT_EQ(table_.counts().files, 0);
  }
}

TEST_F(OverlappingOffersTest, DecliningOneLeavesWhatWasConfirmedOrLockedSince) {
  ASSERT_NO_FATAL_FAILURE(offer_both());
  ASSERT_EQ(lock(request("b", kExclusive, {0, 0})), Outcome::kGranted);
  table_.confirm(offers_[1]);
  table_.decline(offers_[0]);
  EXPECT_TRUE(table_.holds(request("b", kExclusive, {0, 0})));
  EXPECT_TRUE(table_.holds(request("b", kExclusive, {5, 14})));
  EXPECT_TRUE(lock_locally(file_.open(), F_WRLCK, 1, 4));
}

TEST_F(OverlappingOffersTest, AnExclusiveOneThatHasBecomePartlySharedEnds) {
  ASSERT_NO_FATAL_FAILURE(offer_both(kShared));
  EXPECT_FALSE(table_.is_offered(offers_[0]));
  EXPECT_TRUE(table_.is_offered(offers_[1]));
}

}  // namespace
}  // namespace nfs::state
