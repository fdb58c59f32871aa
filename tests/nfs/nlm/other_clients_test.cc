// The calls that Linux never makes: those of macOS and FreeBSD over UDP, and those of Windows.
#include "tests/nfs/nlm/fixture.h"

namespace nfs::v3::nlm {
namespace {

using fs::DataAccess;

class OtherClientsTest : public LockServiceTest {
 protected:
  rpc::XdrWriter share_of(std::string_view owner, DataAccess access, DataAccess deny,
                          bool reclaim = false) const {
    rpc::XdrWriter arguments;
    arguments.string("cookie");
    arguments.string("pc");
    arguments.opaque(handle_.bytes());
    arguments.string(owner);
    arguments.u32(static_cast<uint32_t>(deny));
    arguments.u32(static_cast<uint32_t>(access));
    arguments.boolean(reclaim);
    return arguments;
  }

  LockStatus ask_for_share(Operation operation, const rpc::XdrWriter& arguments,
                           std::string_view from = kClient) {
    const auto results = must(call(operation, arguments, from));
    rpc::XdrReader in(results);
    EXPECT_EQ(decode_cookie(in), "cookie");
    const auto status = static_cast<LockStatus>(in.u32());
    in.u32();
    EXPECT_TRUE(in.ok() && in.remaining() == 0);
    return status;
  }

  LockStatus share(std::string_view owner, DataAccess access, DataAccess deny,
                   std::string_view from = kClient) {
    return ask_for_share(Operation::kShare, share_of(owner, access, deny), from);
  }
  LockStatus unshare(std::string_view owner, std::string_view from = kClient) {
    return ask_for_share(Operation::kUnshare, share_of(owner, {}, {}), from);
  }

  void free_all(std::string_view from) {
    rpc::XdrWriter arguments;
    arguments.string("pc");
    arguments.u32(0);
    EXPECT_TRUE(must(call(Operation::kFreeAll, arguments, from)).empty());
  }

  LockArguments unmonitored_lock_of(uint32_t process) const {
    LockArguments request = lock_of(process);
    request.monitored = false;
    return request;
  }

  fs::FileRef resolved() {
    const access::Caller caller{address_at(kClient), server_.address};
    return *server_.run(files_->resolve(caller, handle_));
  }
  fs::Result<fs::OpenFile> open_file(DataAccess access, DataAccess deny, fs::OpenFor purpose) {
    return server_.run(files_->open(resolved(), access, deny, purpose));
  }

  void reload_with(bool access::Export::* setting) {
    access::Export changed = the_export();
    changed.*setting = true;
    must(store_->reload({changed}));
  }
};

TEST_F(OtherClientsTest, LocksOverUdpExcludeThoseOverTcpAndAreGrantedOverUdp) {
  ASSERT_EQ(ask(lock_of(1), kOtherClient), LockStatus::kGranted);
  by_udp_ = true;
  EXPECT_EQ(ask(as(Operation::kTest, lock_of(2))), LockStatus::kDenied);
  ASSERT_EQ(ask(wait_of(2)), LockStatus::kBlocked);
  EXPECT_EQ(ask(as(Operation::kUnlock, lock_of(1)), kOtherClient), LockStatus::kGranted);
  ASSERT_TRUE(stat_becomes(&Stats::waiters, 0));
  ASSERT_EQ(lockd_.grants.size(), 1);
  EXPECT_EQ(lockd_.grants[0].lock.owner_handle, "owner");
  EXPECT_TRUE(lockd_.grants[0].exclusive);
  EXPECT_EQ(lockd_.transports, std::set{rpc::Transport::kUdp});
  EXPECT_EQ(ask(lock_of(1), kOtherClient), LockStatus::kDenied);
}

TEST_F(OtherClientsTest, OneWayCallsOverUdpGetTheirResultsAndGrantsOverUdp) {
  ASSERT_EQ(ask(lock_of(1), kOtherClient), LockStatus::kGranted);
  by_udp_ = true;
  LockArguments request = wait_of(2);
  request.one_way = true;
  send(request);
  ASSERT_TRUE(server_.run_until([&] { return !lockd_.results.empty(); }));
  EXPECT_EQ(lockd_.results[0], std::tuple(Operation::kLockResult, "cookie", LockStatus::kBlocked));

  ask(as(Operation::kUnlock, lock_of(1)), kOtherClient);
  ASSERT_TRUE(server_.run_until([&] { return !lockd_.grants.empty(); }));
  EXPECT_TRUE(lockd_.grants[0].one_way);
  rpc::XdrWriter acceptance;
  encode_answer(acceptance, lockd_.grants[0], {LockStatus::kGranted});
  must(call(Operation::kGrantedResult, acceptance));
  ASSERT_TRUE(stat_becomes(&Stats::waiters, 0));
  EXPECT_EQ(service_->stats().locks, 1);

  send(as(Operation::kUnlock, request));
  ASSERT_TRUE(server_.run_until([&] { return lockd_.results.size() == 2; }));
  EXPECT_EQ(service_->stats().locks, 0);
  EXPECT_EQ(lockd_.transports, std::set{rpc::Transport::kUdp});
}

TEST_F(OtherClientsTest, ALateCopyOfADatagramDoesNotTakeItsLockAgain) {
  rpc::XdrWriter message;
  rpc::encode_call(message, 1, procedure_of(Operation::kLock));
  encode_request(message, lock_of(1));
  DatagramClient client(udp_listener_->address(), kClient);
  const auto first_reply = client.exchange(message.xdr());
  ASSERT_EQ(service_->stats().locks, 1);
  unlock(1);
  EXPECT_EQ(client.exchange(message.xdr()), first_reply);
  EXPECT_EQ(service_->stats().locks, 0);
}

TEST_F(OtherClientsTest, AnUnmonitoredLockNeedsNoStatdAndLeavesNoRecord) {
  statd_.running = false;
  EXPECT_EQ(ask(unmonitored_lock_of(1)), LockStatus::kGranted);
  EXPECT_EQ(ask(unmonitored_lock_of(1), kOtherClient), LockStatus::kDenied);
  EXPECT_FALSE(std::filesystem::exists(folder_ + "/lock-clients"));
  EXPECT_EQ(unlock(1), LockStatus::kGranted);
  EXPECT_EQ(service_->stats().locks, 0);
}

TEST_F(OtherClientsTest, SharesConflictWhereOneDeniesTheOthersAccess) {
  const auto modes = [](unsigned bits) { return static_cast<DataAccess>(bits & 3); };
  for (unsigned first = 0; first < 16; ++first) {
    // It replaces the last, whatever that denied.
    ASSERT_EQ(share("a", modes(first), modes(first >> 2)), LockStatus::kGranted);
    for (unsigned second = 0; second < 16; ++second) {
      const bool conflicts = ((first & second >> 2) | (second & first >> 2)) != 0;
      EXPECT_EQ(share("a", modes(second), modes(second >> 2), kOtherClient),
                conflicts ? LockStatus::kDenied : LockStatus::kGranted)
          << first << " " << second;
      EXPECT_EQ(unshare("a", kOtherClient), LockStatus::kGranted);
    }
  }
  EXPECT_EQ(service_->stats().shares, 1);
}

TEST_F(OtherClientsTest, AShareThatCannotBeChangedStaysAsItWas) {
  ASSERT_EQ(share("a", DataAccess::kRead, DataAccess::kWrite), LockStatus::kGranted);
  ASSERT_EQ(share("b", DataAccess::kRead, DataAccess::kNone), LockStatus::kGranted);
  EXPECT_EQ(share("a", DataAccess::kRead, DataAccess::kRead), LockStatus::kDenied);
  EXPECT_EQ(share("b", DataAccess::kWrite, DataAccess::kNone), LockStatus::kDenied);
  unshare("a");
  EXPECT_EQ(share("b", DataAccess::kWrite, DataAccess::kNone), LockStatus::kGranted);
}

TEST_F(OtherClientsTest, SharesAndNfs4OpensExcludeEachOther) {
  {
    const auto reader = open_file(DataAccess::kRead, DataAccess::kWrite, fs::OpenFor::kClient);
    ASSERT_TRUE(reader);
    EXPECT_EQ(share("a", DataAccess::kWrite, DataAccess::kNone), LockStatus::kDenied);
    EXPECT_EQ(share("a", DataAccess::kRead, DataAccess::kRead), LockStatus::kDenied);
  }
  ASSERT_EQ(share("a", DataAccess::kRead, DataAccess::kWrite), LockStatus::kGranted);
  EXPECT_FALSE(open_file(DataAccess::kWrite, DataAccess::kNone, fs::OpenFor::kClient));
  EXPECT_FALSE(open_file(DataAccess::kRead, DataAccess::kRead, fs::OpenFor::kClient));
  EXPECT_TRUE(open_file(DataAccess::kRead, DataAccess::kNone, fs::OpenFor::kClient));
}

TEST_F(OtherClientsTest, AShareDoesNotKeepItsHolderFromWritingOrLocking) {
  const auto write_under_way = open_file(DataAccess::kWrite, DataAccess::kNone, fs::OpenFor::kData);
  ASSERT_EQ(share("a", DataAccess::kReadWrite, DataAccess::kReadWrite), LockStatus::kGranted);
  EXPECT_TRUE(open_file(DataAccess::kReadWrite, DataAccess::kNone, fs::OpenFor::kData));
  EXPECT_EQ(ask(unmonitored_lock_of(1)), LockStatus::kGranted);
}

TEST_F(OtherClientsTest, AShareWaitsForADelegationThatIsInItsWay) {
  settings_.reclaim_patience = kPatience;
  restart();
  const fs::FileRef file = resolved();
  std::optional<fs::OpenFile> reader(
      *server_.run(files_->open(file, DataAccess::kRead, DataAccess::kNone, fs::OpenFor::kClient)));
  std::unique_ptr<fs::ReadLease> lease;
  const auto give_back = [&] {
    lease.reset();
    reader.reset();
  };
  lease = *server_.run(files_->lease(file, *reader, [&] { server_.loop->post(give_back); }));
  EXPECT_EQ(share("a", DataAccess::kRead, DataAccess::kReadWrite), LockStatus::kGranted);
  EXPECT_FALSE(reader);
}

TEST_F(OtherClientsTest, InTheGracePeriodOnlyAnEarlierHolderReclaimsAShare) {
  ASSERT_EQ(ask(lock_of(1)), LockStatus::kGranted);
  restart();
  const auto reclaim = share_of("a", DataAccess::kRead, DataAccess::kNone, true);
  EXPECT_EQ(share("a", DataAccess::kRead, DataAccess::kNone), LockStatus::kGracePeriod);
  EXPECT_EQ(ask_for_share(Operation::kShare, reclaim, kOtherClient), LockStatus::kGracePeriod);
  EXPECT_EQ(ask_for_share(Operation::kShare, reclaim), LockStatus::kGranted);
}

TEST_F(OtherClientsTest, OneHostCannotTakeAllShares) {
  settings_.descriptor_limit = 4 * size_t{48};
  restart();
  for (const char* owner : {"a", "b", "a"}) {
    EXPECT_EQ(share(owner, DataAccess::kRead, DataAccess::kNone), LockStatus::kGranted);
  }
  EXPECT_EQ(share("c", DataAccess::kRead, DataAccess::kNone), LockStatus::kNoLocks);
  EXPECT_EQ(share("c", DataAccess::kRead, DataAccess::kNone, kOtherClient), LockStatus::kGranted);
}

TEST_F(OtherClientsTest, TheExportsChecksApplyToShares) {
  EXPECT_EQ(share("a", DataAccess::kRead, DataAccess::kNone, "127.0.0.9"), LockStatus::kFailed);
  EXPECT_EQ(unshare("a", "127.0.0.9"), LockStatus::kFailed);
  reload_with(&access::Export::read_only);
  EXPECT_EQ(share("a", DataAccess::kWrite, DataAccess::kNone), LockStatus::kReadOnly);
  EXPECT_EQ(service_->stats().shares, 0);
}

TEST_F(OtherClientsTest, MalformedSharesAreGarbage) {
  rpc::XdrWriter arguments = share_of("a", static_cast<DataAccess>(4), DataAccess::kNone);
  for (; arguments.size() > 0; arguments.truncate(arguments.size() - 4)) {
    EXPECT_EQ(call(Operation::kShare, arguments).error().code(), EPROTO);
  }
  EXPECT_EQ(call(Operation::kFreeAll, arguments).error().code(), EPROTO);
}

TEST_F(OtherClientsTest, FreeAllReleasesTheCallersLocksAndSharesAlone) {
  ASSERT_EQ(ask(unmonitored_lock_of(1)), LockStatus::kGranted);
  ASSERT_EQ(share("a", DataAccess::kRead, DataAccess::kWrite), LockStatus::kGranted);
  free_all(kOtherClient);
  EXPECT_EQ(ask(lock_of(1), kOtherClient), LockStatus::kDenied);
  EXPECT_EQ(share("a", DataAccess::kWrite, DataAccess::kNone, kOtherClient), LockStatus::kDenied);
  free_all(kClient);
  EXPECT_EQ(ask(lock_of(1), kOtherClient), LockStatus::kGranted);
  EXPECT_EQ(share("a", DataAccess::kWrite, DataAccess::kNone, kOtherClient), LockStatus::kGranted);
}

TEST_F(OtherClientsTest, FreeAllDoesNotGetAroundSecure) {
  ASSERT_EQ(ask(lock_of(1)), LockStatus::kGranted);
  ASSERT_EQ(share("a", DataAccess::kRead, DataAccess::kNone, kOtherClient), LockStatus::kGranted);
  reload_with(&access::Export::secure);
  free_all(kClient);
  free_all(kOtherClient);
  must(store_->reload({the_export()}));
  EXPECT_EQ(ask(lock_of(1), kOtherClient), LockStatus::kDenied);
  EXPECT_EQ(service_->stats().shares, 1);
}

TEST_F(OtherClientsTest, AReportedRebootReleasesShares) {
  ASSERT_EQ(ask(lock_of(1)), LockStatus::kGranted);
  ASSERT_EQ(share("a", DataAccess::kRead, DataAccess::kWrite), LockStatus::kGranted);
  report_reboot(statd_.watched.at(std::string(kClient)), 3);
  EXPECT_EQ(service_->stats().shares, 0);
}

// The calls have no credentials, as some clients' lock calls do.
TEST_F(OtherClientsTest, InsecureLocksNeedNoPermissionAndGiveNoOther) {
  if (geteuid() != 0) GTEST_SKIP() << "an ordinary user's server acts as the file's owner";
  ASSERT_EQ(chmod(path_.c_str(), 0600), 0);
  EXPECT_EQ(ask(lock_of(1)), LockStatus::kFailed);
  EXPECT_EQ(share("a", DataAccess::kNone, DataAccess::kReadWrite), LockStatus::kFailed);

  reload_with(&access::Export::insecure_locks);
  EXPECT_EQ(ask(lock_of(1)), LockStatus::kGranted);
  EXPECT_EQ(share("a", DataAccess::kReadWrite, DataAccess::kNone), LockStatus::kGranted);
  EXPECT_EQ(ask(lock_of(1), "127.0.0.9"), LockStatus::kFailed);
  EXPECT_FALSE(open_file(DataAccess::kRead, DataAccess::kNone, fs::OpenFor::kData));
  EXPECT_FALSE(open_file(DataAccess::kRead, DataAccess::kNone, fs::OpenFor::kClient));
}

}  // namespace
}  // namespace nfs::v3::nlm
