#include "nfs/v3/nlm/monitored_clients.h"
#include "rpc/portmap/rpcbind.h"
#include "tests/nfs/nlm/fixture.h"

namespace nfs::v3::nlm {
namespace {

class LockRecoveryTest : public LockServiceTest {
 protected:
  LockArguments reclaim_of(uint32_t process) const {
    LockArguments request = lock_of(process);
    request.reclaim = true;
    return request;
  }

  std::string stored(const std::string& name) const {
    const auto contents = io::read_file(folder_ + "/" + name);
    return contents ? *contents : "missing";
  }

  static bool mentions(const std::vector<std::string>& notices, std::string_view text) {
    return notices.size() == 1 && notices[0].find(text) != std::string::npos;
  }
};

TEST_F(LockRecoveryTest, OnlyNewsWithStatdsCookieReleasesAClientsLocks) {
  ASSERT_EQ(ask(lock_of(1)), LockStatus::kGranted);
  const std::string cookie = statd_.watched.at("127.0.0.2");
  report_reboot(std::string(cookie.size(), 'x'), 3);
  EXPECT_EQ(call(Operation::kNotify, {}).error().code(), EPROTONOSUPPORT);
  EXPECT_EQ(ask(lock_of(1), kOtherClient), LockStatus::kDenied);
  report_reboot(cookie, 3);
  EXPECT_EQ(ask(lock_of(1), kOtherClient), LockStatus::kGranted);
}

TEST_F(LockRecoveryTest, AnEvictedClientLosesItsLocksAndCannotReclaimThem) {
  ASSERT_EQ(ask(lock_of(1), kOtherClient), LockStatus::kGranted);
  ASSERT_EQ(ask(wait_of(2)), LockStatus::kBlocked);
  EXPECT_EQ(service_->holders().at(1).name, "client");
  ASSERT_TRUE(service_->evict(address_at(kOtherClient)));
  EXPECT_EQ(stored("lock-clients"), "nfs-rdma-proxy lock clients 1\n127.0.0.2 127.0.0.1\n");
  ASSERT_TRUE(server_.run_until([&] { return !lockd_.grants.empty(); }));

  restart();
  EXPECT_EQ(ask(reclaim_of(1), kOtherClient), LockStatus::kDenied);
  EXPECT_EQ(service_->holders().at(0).standing, state::Holder::Standing::kAwaited);
  ASSERT_TRUE(service_->evict(address_at(kClient)));
  EXPECT_TRUE(server_.run_until([&] { return !service_->stats().in_grace; }));
}

TEST_F(LockRecoveryTest, LocksGoWithTheirExportButNotWithAClientThatIsShutOut) {
  const auto reload = [&](const access::Export& offered) {
    must(store_->reload({offered}));
    service_->apply_reload(std::bind_front(&local::LocalExports::has_export_of, store_.get()));
  };
  ASSERT_EQ(ask(lock_of(1), kOtherClient), LockStatus::kGranted);
  access::Export offered = the_export();
  offered.clients.networks = {};
  offered.clients.networks.push_back({address_at(kClient).host(), 128});
  reload(offered);
  ASSERT_EQ(ask(wait_of(2)), LockStatus::kBlocked);

  offered.name = "/other";
  reload(offered);
  EXPECT_TRUE(stat_becomes(&Stats::files, 0));
  EXPECT_TRUE(lockd_.grants.empty());
}

TEST_F(LockRecoveryTest, AfterARestartOnlyHoldersReclaimAndNewLocksWait) {
  ASSERT_EQ(ask(lock_of(1)), LockStatus::kGranted);
  EXPECT_EQ(stored("lock-clients"), "nfs-rdma-proxy lock clients 1\n127.0.0.2 127.0.0.1\n");
  EXPECT_TRUE(restart().empty());
  EXPECT_TRUE(stored("notifier.ran").starts_with("-f -P /"));
  EXPECT_TRUE(stored("sm-notify/sm/127.0.0.2").ends_with(" 127.0.0.2 127.0.0.1\n"));

  EXPECT_EQ(ask(lock_of(2)), LockStatus::kGracePeriod);
  EXPECT_EQ(ask(as(Operation::kTest, lock_of(2))), LockStatus::kGracePeriod);
  EXPECT_EQ(ask(reclaim_of(1), kOtherClient), LockStatus::kDenied);
  restart();  // A second restart within the period costs nobody a lock.
  statd_.running = false;
  EXPECT_EQ(ask(reclaim_of(1)), LockStatus::kGranted);
}

TEST_F(LockRecoveryTest, AClientThatMissesTheGracePeriodIsForgotten) {
  ASSERT_EQ(ask(lock_of(1)), LockStatus::kGranted);
  state_settings_.grace = std::chrono::milliseconds(1);
  restart();
  ASSERT_TRUE(server_.run_until([&] { return statd_.watched.empty(); }));
  EXPECT_EQ(stored("lock-clients"), "nfs-rdma-proxy lock clients 1\n");
  EXPECT_EQ(ask(reclaim_of(1)), LockStatus::kDenied);
  EXPECT_EQ(ask(lock_of(1), kOtherClient), LockStatus::kGranted);
}

TEST_F(LockRecoveryTest, AnotherProtocolsLocksAndGracePeriodBindLockClients) {
  state::ClientLocks& locks = state_thread_->locks();
  const state::LockRequest theirs{handle_, {"another"}, {{}, state::LockMode::kExclusive}};
  io::Fd file(open(path_.c_str(), O_RDWR | O_CLOEXEC));
  ASSERT_EQ(server_.run(locks.lock(theirs, std::move(file))).outcome,
            state::LockTable::Outcome::kGranted);
  EXPECT_EQ(service_->stats().locks, 1U);
  EXPECT_EQ(ask(wait_of(1)), LockStatus::kBlocked);
  server_.run(locks.unlock(theirs));
  ASSERT_TRUE(server_.run_until([&] { return !lockd_.grants.empty(); }));

  state_thread_->grace().expect("another");
  EXPECT_EQ(ask(lock_of(2)), LockStatus::kGracePeriod);
}

TEST_F(LockRecoveryTest, ThereIsNoGracePeriodIfNobodyHeldALock) {
  ASSERT_EQ(ask(lock_of(1)), LockStatus::kGranted);
  unlock(1);
  settings_.linger = std::chrono::milliseconds(1);
  restart();
  EXPECT_EQ(stored("notifier.ran"), "missing");
  EXPECT_EQ(ask(lock_of(1)), LockStatus::kGranted);
  unlock(1);
  ASSERT_TRUE(server_.run_until([&] { return statd_.watched.empty(); }));
  EXPECT_EQ(stored("lock-clients"), "nfs-rdma-proxy lock clients 1\n");
}

TEST_F(LockRecoveryTest, VersionOneOfTheRecordOpensAndAnUnknownOneIsKept) {
  const std::string path = folder_ + "/lock-clients";
  must(io::replace_file(path, "nfs-rdma-proxy lock clients 1\n::1 ::1\n127.0.0.3 127.0.0.1\n"));
  restart();
  EXPECT_EQ(ask(reclaim_of(1), kOtherClient), LockStatus::kGranted);
  for (const char* text :
       {"nfs-rdma-proxy lock clients 2\n", "nfs-rdma-proxy lock clients 1\nx\n"}) {
    must(io::replace_file(path, text));
    const auto opened = Service::open(settings_, *state_thread_);
    ASSERT_FALSE(opened);
    EXPECT_TRUE(mentions({opened.error().message()}, "remove the file"));
    EXPECT_EQ(stored("lock-clients"), text);
  }
}

TEST_F(LockRecoveryTest, ALockThatCannotBeRecordedIsRefused) {
  std::filesystem::create_directory(folder_ + "/lock-clients");
  EXPECT_EQ(ask(lock_of(1)), LockStatus::kNoLocks);
  std::filesystem::remove(folder_ + "/lock-clients");
  EXPECT_EQ(ask(lock_of(1)), LockStatus::kGranted);
}

TEST_F(LockRecoveryTest, LocksAreRefusedUntilStatdRuns) {
  statd_.running = false;
  EXPECT_TRUE(mentions(restart(), "rpc-statd"));
  EXPECT_TRUE(mentions(server_.run(check(settings_)), "rpc-statd"));
  EXPECT_EQ(ask(wait_of(1)), LockStatus::kNoLocks);
  EXPECT_FALSE(service_->stats().offered);
  statd_.running = true;
  EXPECT_EQ(ask(wait_of(1)), LockStatus::kGranted);
  EXPECT_TRUE(service_->stats().offered);
  EXPECT_TRUE(server_.run(check(settings_)).empty());
}

TEST_F(LockRecoveryTest, LocksAreRefusedWhileAnotherManagerIsRegistered) {
  rpc::portmap::Rpcbind rpcbind(address_at("127.0.0.1", settings_.portmap_port));
  must(server_.run(rpcbind.set(tcp_entry(kProgram, kVersion, lockd_listener_->address().port()))));
  EXPECT_TRUE(mentions(server_.run(check(settings_)), "kernel's lockd"));
  EXPECT_TRUE(mentions(restart(false), "kernel's lockd"));
  EXPECT_EQ(ask(wait_of(1)), LockStatus::kNoLocks);
}

TEST_F(LockRecoveryTest, ALostRegistrationIsReported) {
  settings_.port = server_.address.port();
  EXPECT_TRUE(mentions(server_.run(check(settings_)), "not registered"));
  rpc::portmap::Rpcbind rpcbind(address_at("127.0.0.1", settings_.portmap_port));
  must(server_.run(rpcbind.set(tcp_entry(kProgram, kVersion, settings_.port))));
  EXPECT_TRUE(server_.run(check(settings_)).empty());
}

TEST_F(LockRecoveryTest, AMissingSmNotifyIsReported) {
  ASSERT_EQ(ask(lock_of(1)), LockStatus::kGranted);
  settings_.sm_notify = "/nonexistent";
  EXPECT_TRUE(mentions(restart(), "nfs-common"));
  EXPECT_TRUE(mentions(server_.run(check(settings_)), "nfs-common"));
}

TEST_F(LockRecoveryTest, EachServerAddressThatAClientLocksThroughIsAnnounced) {
  ASSERT_EQ(ask(lock_of(1)), LockStatus::kGranted);
  unlock(1);
  call_through("127.0.0.10");
  ASSERT_EQ(ask(lock_of(1)), LockStatus::kGranted);
  restart();
  restart();
  ASSERT_EQ(ask(reclaim_of(1)), LockStatus::kGranted);
  EXPECT_EQ(stored("lock-clients"),
            "nfs-rdma-proxy lock clients 1\n127.0.0.2 127.0.0.1\n127.0.0.2 127.0.0.10\n");
  const std::string records = stored("sm-notify/sm/127.0.0.2");
  EXPECT_NE(records.find(" 127.0.0.2 127.0.0.1\n"), std::string::npos);
  EXPECT_TRUE(records.ends_with(" 127.0.0.2 127.0.0.10\n"));
}

TEST_F(LockRecoveryTest, AClientsServerAddressesAreBounded) {
  LockArguments shared = lock_of(1);
  shared.exclusive = false;
  for (size_t count = 0; count <= MonitoredClients::kMaxAddressesPerClient; ++count) {
    call_through("127.0.1." + std::to_string(count + 1));
    EXPECT_EQ(ask(shared), count < MonitoredClients::kMaxAddressesPerClient ? LockStatus::kGranted
                                                                            : LockStatus::kNoLocks);
  }
}

TEST_F(LockRecoveryTest, AReclaimWaitsForABusyFileButNotForEver) {
  ASSERT_EQ(ask(lock_of(1)), LockStatus::kGranted);
  settings_.reclaim_patience = std::chrono::milliseconds(1);
  restart();
  {
    const io::Fd lease = take_lease();
    EXPECT_EQ(ask(reclaim_of(1)), LockStatus::kNoLocks);
  }

  settings_.reclaim_patience = kPatience;
  restart();
  TestClient client(server_.address, kClient);
  {
    const io::Fd lease = take_lease();
    rpc::XdrWriter message;
    rpc::encode_call(message, 1, procedure_of(Operation::kLock));
    encode_request(message, reclaim_of(1));
    ASSERT_TRUE(client.send(message.message()));
    // The first attempt to open the file starts to break the lease.
    ASSERT_TRUE(server_.run_until([&] { return fcntl(lease.get(), F_GETLEASE) == F_UNLCK; }));
  }
  ASSERT_TRUE(client.receive());
  EXPECT_EQ(service_->stats().reclaimed, 1);
}

}  // namespace
}  // namespace nfs::v3::nlm
