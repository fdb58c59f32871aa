// The lock service beside a protocol with leases, with which it shares the table and the grace
// period.
#include "tests/nfs/nlm/fixture.h"

namespace nfs::v3::nlm {
namespace {

class SharedStateTest : public LockServiceTest {
 protected:
  state::GracePeriod& grace() { return state_thread_->grace(); }

  state::LockTable::Outcome lock_with_lease() {
    const state::LockRequest request{handle_, {"v4:a"}, {{}, state::LockMode::kExclusive}};
    io::Fd file(open(path_.c_str(), O_RDWR | O_CLOEXEC));
    return server_.run(state_thread_->locks().lock(request, std::move(file))).outcome;
  }

  // With a client on record, and short of Service::begin().
  void reopen_with_short_grace() {
    ASSERT_EQ(ask(lock_of(1)), LockStatus::kGranted);
    stop_service();
    state_settings_.grace = std::chrono::milliseconds(1);
    state_thread_ = must(state::StateThread::start(state_settings_, server_.blocking));
    service_ = must(Service::open(settings_, *state_thread_));
  }

  bool has_notified() const { return std::filesystem::exists(settings_.sm_notify + ".ran"); }
};

TEST_F(SharedStateTest, GraceDoesNotEndUnderAReclaimThatWaitsForItsFile) {
  ASSERT_EQ(ask(lock_of(1)), LockStatus::kGranted);
  settings_.reclaim_patience = kPatience;
  restart();
  TestClient client(server_.address, kClient);
  {
    const io::Fd lease = take_lease();
    LockArguments reclaim = lock_of(1);
    reclaim.reclaim = true;
    rpc::XdrWriter message;
    rpc::encode_call(message, 1, procedure_of(Operation::kLock));
    encode_request(message, reclaim);
    ASSERT_TRUE(client.send(message.message()));
    ASSERT_TRUE(server_.run_until([&] { return fcntl(lease.get(), F_GETLEASE) == F_UNLCK; }));
    grace().forget(std::string(kClient));
    EXPECT_TRUE(service_->stats().in_grace);
  }
  ASSERT_TRUE(client.receive());
  EXPECT_EQ(service_->stats().reclaimed, 1);
  EXPECT_FALSE(service_->stats().in_grace);
}

TEST_F(SharedStateTest, AClockThatWasStartedEarlyWaitsUntilClientsAreTold) {
  ASSERT_NO_FATAL_FAILURE(reopen_with_short_grace());
  grace().start_clock_soon();
  ASSERT_TRUE(server_.run_until([&] { return !grace().admit_reclaim(std::string(kClient)); }));
  EXPECT_TRUE(grace().is_active());
  server_.run(service_->begin(true));
  EXPECT_TRUE(has_notified());
  EXPECT_TRUE(server_.run_until([&] { return !grace().is_active(); }));
}

TEST_F(SharedStateTest, ClientsThatCannotBeToldDoNotHoldGraceAndOthersLocksAreCounted) {
  ASSERT_NO_FATAL_FAILURE(reopen_with_short_grace());
  server_.run(service_->begin(false));
  grace().start_clock_soon();
  ASSERT_TRUE(server_.run_until([&] { return !grace().is_active(); }));
  ASSERT_EQ(lock_with_lease(), state::LockTable::Outcome::kGranted);
  const Stats stats = service_->stats();
  EXPECT_FALSE(stats.offered);
  EXPECT_EQ(stats.locks, 1);
  EXPECT_EQ(stats.granted, 1);
}

TEST_F(SharedStateTest, AGracePeriodForOthersAloneTellsNobodyAndEndsWhenTheyAreDone) {
  grace().expect("v4:a");
  server_.run(service_->begin(true));
  EXPECT_FALSE(has_notified());
  EXPECT_EQ(ask(lock_of(1)), LockStatus::kGracePeriod);
  grace().forget("v4:a");
  EXPECT_EQ(ask(lock_of(1)), LockStatus::kGranted);
}

TEST_F(SharedStateTest, ALockRevokesAnExpiredClient) {
  ASSERT_EQ(lock_with_lease(), state::LockTable::Outcome::kGranted);
  EXPECT_EQ(ask(lock_of(1)), LockStatus::kDenied);
  state_thread_->locks().mark_expired("v4:a", [] { return true; });
  EXPECT_EQ(ask(lock_of(1)), LockStatus::kGranted);
}

TEST_F(SharedStateTest, MoreWaitersThanAreCalledAtOnceAreAllTold) {
  constexpr uint32_t kWaiters = 20;
  ASSERT_EQ(lock_with_lease(), state::LockTable::Outcome::kGranted);
  for (uint32_t process = 1; process <= kWaiters; ++process) {
    LockArguments shared = wait_of(process);
    shared.exclusive = false;
    ASSERT_EQ(ask(shared), LockStatus::kBlocked);
  }
  state_thread_->locks().release_client("v4:a");
  ASSERT_TRUE(stat_becomes(&Stats::waiters, 0));
  EXPECT_EQ(lockd_.grants.size(), kWaiters);
}

}  // namespace
}  // namespace nfs::v3::nlm
