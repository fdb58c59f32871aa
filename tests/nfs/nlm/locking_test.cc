#include "tests/nfs/nlm/fixture.h"
#include "tests/nfs/state/lock_fixture.h"

namespace nfs::v3::nlm {
namespace {

TEST_F(LockServiceTest, TestNamesTheHolder) {
  LockArguments held = lock_of(7);
  held.lock.offset = 1ULL << 40;
  held.lock.length = 10;
  ASSERT_EQ(ask(held), LockStatus::kGranted);
  EXPECT_EQ(ask(as(Operation::kTest, lock_of(7))), LockStatus::kGranted);
  EXPECT_EQ(ask(lock_of(7), kOtherClient), LockStatus::kDenied);

  rpc::XdrWriter expected;
  expected.string("cookie");
  for (const uint32_t word : {1, 1, 7, 0}) expected.u32(word);  // Denied, exclusive, 7, no handle.
  expected.u64(1ULL << 40);
  expected.u64(10);
  EXPECT_EQ(send(as(Operation::kTest, lock_of(8))), expected.message().flatten());
}

TEST_F(LockServiceTest, RangesBeyondTheLargestFileAreCutOrRefused) {
  LockArguments request = lock_of(1);
  request.lock.offset = 5;
  request.lock.length = UINT64_MAX;
  EXPECT_EQ(ask(request), LockStatus::kGranted);
  request = lock_of(2);
  request.lock.offset = INT64_MAX;
  request.lock.length = 1;
  EXPECT_EQ(ask(request), LockStatus::kDenied);
  ++request.lock.offset;
  EXPECT_EQ(ask(request), LockStatus::kTooBig);
}

TEST_F(LockServiceTest, EachClientsOwnRuleApplies) {
  access::Export refusing = the_export();
  refusing.clients.networks = {};
  refusing.clients.networks.push_back(
      {.base = address_at(kOtherClient).host(), .kind = access::ClientKind::kHost});
  refusing.refuse = true;
  must(store_->reload({the_export(), refusing}));
  EXPECT_EQ(ask(lock_of(1), kOtherClient), LockStatus::kFailed);
  EXPECT_EQ(ask(lock_of(1)), LockStatus::kGranted);
}

TEST_F(LockServiceTest, TheExportsChecksApply) {
  EXPECT_EQ(ask(lock_of(1), "127.0.0.9"), LockStatus::kFailed);
  EXPECT_EQ(ask(as(Operation::kUnlock, lock_of(1)), "127.0.0.9"), LockStatus::kFailed);
  LockArguments request = lock_of(1);
  request.lock.file = fs::Handle(rpc::as_bytes("not a handle"));
  EXPECT_EQ(ask(request), LockStatus::kStaleHandle);

  access::Export read_only = the_export();
  read_only.read_only = true;
  must(store_->reload({read_only}));
  request = lock_of(1);
  EXPECT_EQ(ask(request), LockStatus::kFailed);
  request.exclusive = false;
  EXPECT_EQ(ask(request), LockStatus::kGranted);
}

TEST_F(LockServiceTest, ARemovedFileCanBeUnlocked) {
  ASSERT_EQ(ask(lock_of(1)), LockStatus::kGranted);
  ASSERT_EQ(unlink(path_.c_str()), 0);
  EXPECT_EQ(unlock(1), LockStatus::kGranted);
  EXPECT_EQ(service_->stats().files, 0);
}

TEST_F(LockServiceTest, EveryTruncatedRequestIsGarbage) {
  rpc::XdrWriter arguments;
  encode_request(arguments, lock_of(1));
  while (arguments.size() > 0) {
    arguments.truncate(arguments.size() - 4);
    const auto results = call(Operation::kLock, arguments);
    ASSERT_FALSE(results);
    EXPECT_EQ(results.error().code(), EPROTO);
  }
}

TEST_F(LockServiceTest, AWaiterIsCalledBackWhenALocalProcessLetsGo) {
  const io::Fd local(open(path_.c_str(), O_RDWR));
  ASSERT_TRUE(testing_locks::lock_locally(local, F_WRLCK));
  ASSERT_EQ(ask(wait_of(2)), LockStatus::kBlocked);
  ASSERT_TRUE(testing_locks::lock_locally(local, F_UNLCK));
  ASSERT_TRUE(stat_becomes(&Stats::granted, 1));
  ASSERT_EQ(lockd_.grants.size(), 1);
  EXPECT_EQ(lockd_.grants[0].lock.process, 2);
  EXPECT_EQ(lockd_.grants[0].lock.file, handle_);
  EXPECT_FALSE(testing_locks::lock_locally(local, F_RDLCK));
}

TEST_F(LockServiceTest, AGrantThatTheClientDeniesIsTakenBack) {
  lockd_.status = LockStatus::kDenied;
  ASSERT_EQ(ask(lock_of(1)), LockStatus::kGranted);
  ASSERT_EQ(ask(wait_of(2)), LockStatus::kBlocked);
  unlock(1);
  EXPECT_TRUE(stat_becomes(&Stats::files, 0));
  EXPECT_EQ(lockd_.grants.size(), 1);
}

TEST_F(LockServiceTest, AGrantThatMayHaveBeenTakenIsNot) {
  lockd_.status = LockStatus::kDenied;
  lockd_.loses_next_answer = true;
  ASSERT_EQ(ask(lock_of(1)), LockStatus::kGranted);
  ASSERT_EQ(ask(wait_of(2)), LockStatus::kBlocked);
  unlock(1);
  ASSERT_TRUE(stat_becomes(&Stats::waiters, 0));
  EXPECT_EQ(lockd_.grants.size(), 2);
  EXPECT_EQ(ask(lock_of(1)), LockStatus::kDenied);
}

TEST_F(LockServiceTest, AWaiterThatCannotBeCalledGetsTheLockWhenItAsksAgain) {
  ASSERT_EQ(ask(lock_of(1)), LockStatus::kGranted);
  ASSERT_EQ(ask(wait_of(2), kOtherClient), LockStatus::kBlocked);
  unlock(1);
  ASSERT_TRUE(server_.run_until([&] { return service_->stats().failed_callbacks > 0; }));
  EXPECT_EQ(ask(lock_of(1)), LockStatus::kDenied);
  EXPECT_EQ(ask(wait_of(2), kOtherClient), LockStatus::kGranted);
  EXPECT_EQ(service_->stats().waiters, 0);
}

TEST_F(LockServiceTest, ACancelEndsTheWaitOrSaysThatItIsTooLate) {
  ASSERT_EQ(ask(wait_of(1)), LockStatus::kGranted);
  ASSERT_EQ(ask(wait_of(2)), LockStatus::kBlocked);
  EXPECT_EQ(ask(as(Operation::kCancel, wait_of(2))), LockStatus::kGranted);
  EXPECT_EQ(ask(as(Operation::kCancel, wait_of(1))), LockStatus::kDenied);
  unlock(1);
  EXPECT_EQ(service_->stats().files, 0);
}

TEST_F(LockServiceTest, AnUnlockDoesNotOvertakeItsLock) {
  TestClient client(server_.address, kClient);
  for (const Operation operation : {Operation::kLock, Operation::kUnlock}) {
    rpc::XdrWriter message;
    rpc::encode_call(message, static_cast<uint32_t>(operation), procedure_of(operation));
    encode_request(message, as(operation, lock_of(1)));
    ASSERT_TRUE(client.send(message.message()));
  }
  ASSERT_TRUE(client.receive() && client.receive());
  EXPECT_EQ(service_->stats().granted, 1);
  EXPECT_EQ(service_->stats().locks, 0);
}

TEST_F(LockServiceTest, OneWayCallsAreAnsweredByOneWayResults) {
  const auto expect_result = [&](Operation operation, LockArguments request, LockStatus status) {
    request.operation = operation;
    request.one_way = true;
    lockd_.results.clear();
    EXPECT_TRUE(send(request).empty());
    ASSERT_TRUE(server_.run_until([&] { return !lockd_.results.empty(); }));
    EXPECT_EQ(lockd_.results[0], std::tuple(result_form(operation), request.cookie, status));
  };
  expect_result(Operation::kLock, lock_of(1), LockStatus::kGranted);
  expect_result(Operation::kTest, lock_of(2), LockStatus::kDenied);
  expect_result(Operation::kLock, wait_of(2), LockStatus::kBlocked);
  expect_result(Operation::kLock, wait_of(3), LockStatus::kBlocked);
  expect_result(Operation::kCancel, wait_of(2), LockStatus::kGranted);
  expect_result(Operation::kUnlock, lock_of(1), LockStatus::kGranted);

  ASSERT_TRUE(server_.run_until([&] { return !lockd_.grants.empty(); }));
  const LockArguments grant = lockd_.grants[0];
  EXPECT_TRUE(grant.one_way);
  EXPECT_EQ(grant.lock.process, 3);
  rpc::XdrWriter denial;
  encode_answer(denial, grant, {LockStatus::kDenied});
  must(call(Operation::kGrantedResult, denial, kOtherClient));  // It is not this one's to deny.
  rpc::XdrWriter acceptance;
  encode_answer(acceptance, grant, {LockStatus::kGranted});
  must(call(Operation::kGrantedResult, acceptance));
  ASSERT_TRUE(stat_becomes(&Stats::waiters, 0));
  EXPECT_EQ(service_->stats().locks, 1);
}

TEST_F(LockServiceTest, TheRefusingProgramRefusesAtOnce) {
  front_.program = make_refusing_program();
  EXPECT_EQ(ask(wait_of(1)), LockStatus::kNoLocks);
  EXPECT_EQ(ask(as(Operation::kTest, lock_of(1))), LockStatus::kNoLocks);
  EXPECT_EQ(unlock(1), LockStatus::kGranted);
}

TEST_F(LockServiceTest, OneProcessNumberThroughTwoServerAddressesIsTwoOwners) {
  ASSERT_EQ(ask(lock_of(1)), LockStatus::kGranted);
  call_through("127.0.0.10");
  EXPECT_EQ(ask(lock_of(1)), LockStatus::kDenied);
  unlock(1);
  EXPECT_EQ(service_->stats().locks, 1);
}

TEST_F(LockServiceTest, AClientIsToldToAskAgainForAFileThatIsBusy) {
  {
    const io::Fd lease = take_lease();
    EXPECT_EQ(ask(wait_of(1)), LockStatus::kGracePeriod);
  }
  EXPECT_EQ(ask(wait_of(1)), LockStatus::kGranted);
}

TEST_F(LockServiceTest, NoCallIsMadeForAnOfferThatEndedWhileItWaitedItsTurn) {
  constexpr size_t kEndedOffers = 20;
  const io::Fd silent = must(io::listen_tcp(address_at(kOtherClient, settings_.portmap_port)));
  const auto make_offer = [&] {
    EXPECT_EQ(ask(lock_of(1)), LockStatus::kGranted);
    EXPECT_EQ(ask(wait_of(2), kOtherClient), LockStatus::kBlocked);
    unlock(1);
  };
  for (size_t count = 0; count < kEndedOffers; ++count) {
    make_offer();
    ask(as(Operation::kUnlock, lock_of(2)), kOtherClient);
  }
  make_offer();

  size_t calls = 0;
  const uint64_t failed_before = service_->stats().failed_callbacks;
  ASSERT_TRUE(server_.run_until([&] {
    const io::Fd connection(accept4(silent.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (connection) ++calls;
    return service_->stats().failed_callbacks > failed_before;
  }));
  EXPECT_LT(calls, kEndedOffers / 2);
}

}  // namespace
}  // namespace nfs::v3::nlm
