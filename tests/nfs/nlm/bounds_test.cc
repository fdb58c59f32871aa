// What one client's lock calls can take of the server's descriptors and memory.
#include "tests/nfs/heap_in_use.h"
#include "tests/nfs/nlm/fixture.h"

namespace nfs::v3::nlm {
namespace {

using testing_nfs::heap_in_use;

class LockBoundsTest : public LockServiceTest {
 protected:
  static constexpr uint32_t kOwners = 500;
  // What an owner's copies would take with IPv6 addresses, which do not fit inside their strings.
  static constexpr size_t kAddressBytes = 2 * size_t{48};

  size_t descriptors_of_file() const {
    size_t count = 0;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
      std::error_code gone;
      if (std::filesystem::read_symlink(entry, gone) == path_) ++count;
    }
    return count;
  }

  static LockArguments with_longest_names(LockArguments request) {
    request.cookie = request.lock.caller_name = request.lock.owner_handle = std::string(1024, 'x');
    return request;
  }

  void send_shared_locks(TestClient& client, uint32_t owners) {
    for (uint32_t process = 0; process < owners; ++process) {
      LockArguments request = lock_of(process);
      request.exclusive = false;
      rpc::XdrWriter message;
      rpc::encode_call(message, process, procedure_of(Operation::kLock));
      encode_request(message, request);
      EXPECT_TRUE(client.send(message.message()));
    }
  }

  // Each owner asks for a byte of its own.
  size_t heap_for_each(LockArguments request, LockStatus expected) {
    request.lock.length = 1;
    size_t before = 0;
    for (uint32_t owner = 0; owner <= kOwners; ++owner) {
      if (owner == 1) before = heap_in_use();
      request.lock.offset = request.lock.process = owner;
      EXPECT_EQ(ask(request, kOtherClient), expected);
    }
    return (heap_in_use() - before) / kOwners;
  }
};

TEST_F(LockBoundsTest, OneHostsCallsHoldOnlyItsShareOfDescriptors) {
  constexpr uint32_t kCalls = 40;
  constexpr uint32_t kShare = 4;
  settings_.descriptor_limit = 256;
  settings_.reclaim_patience = std::chrono::milliseconds(10);
  restart();
  statd_.stalls = true;
  TestClient greedy(server_.address, kClient);
  send_shared_locks(greedy, kCalls);
  const auto next_status = [&] {
    const auto reply = greedy.receive().value_or(std::vector<std::byte>());
    rpc::XdrReader in(reply);
    rpc::decode_reply(in);
    decode_cookie(in);
    return static_cast<LockStatus>(in.u32());
  };
  for (uint32_t i = kShare; i < kCalls; ++i) EXPECT_EQ(next_status(), LockStatus::kNoLocks);
  EXPECT_LE(descriptors_of_file(), kShare + 1);  // The open-file cache has one.
  EXPECT_EQ(ask(as(Operation::kTest, lock_of(1)), kOtherClient), LockStatus::kGranted);

  statd_.stalls = false;
  for (uint32_t i = 0; i < kShare; ++i) EXPECT_EQ(next_status(), LockStatus::kGranted);
  EXPECT_EQ(ask(lock_of(kCalls)), LockStatus::kDenied);
}

TEST_F(LockBoundsTest, ABurstBeyondTheShareWaitsItsTurn) {
  constexpr uint32_t kCalls = 40;
  settings_.descriptor_limit = 64;
  settings_.reclaim_patience = kPatience;
  restart();
  TestClient client(server_.address, kClient);
  send_shared_locks(client, kCalls);
  for (uint32_t i = 0; i < kCalls; ++i) ASSERT_TRUE(client.receive());
  EXPECT_EQ(service_->stats().locks, kCalls);
}

TEST_F(LockBoundsTest, ALockWithTheLongestNamesIsWithinItsBound) {
  const size_t bytes = heap_for_each(with_longest_names(lock_of(0)), LockStatus::kGranted);
  RecordProperty("bytes", static_cast<int>(bytes));
  EXPECT_GT(bytes, 100);
  EXPECT_LE(bytes + 2 * kAddressBytes, kLockBytes);
}

// The client's portmapper does not answer, so each grant's task stays.
TEST_F(LockBoundsTest, AWaitWithTheLongestNamesIsWithinItsBoundWhileItIsOffered) {
  const io::Fd silent = must(io::listen_tcp(address_at(kOtherClient, settings_.portmap_port)));
  ASSERT_EQ(ask(lock_of(1)), LockStatus::kGranted);
  const size_t waiting_bytes = heap_for_each(with_longest_names(wait_of(0)), LockStatus::kBlocked);
  const size_t before = heap_in_use();
  unlock(1);
  ask(as(Operation::kTest, lock_of(1)));  // The state thread has then begun every delivery.
  const size_t offered_bytes = (heap_in_use() - before) / kOwners;
  RecordProperty("bytes", static_cast<int>(waiting_bytes + offered_bytes));
  EXPECT_GT(offered_bytes, 1024);
  // The lock that it is offered counts by itself.
  EXPECT_LE(waiting_bytes + offered_bytes + 5 * kAddressBytes, kWaitBytes + kLockBytes);
}

TEST_F(LockBoundsTest, LongNamesThatDifferOnlyAtTheEndAreDifferentOwners) {
  LockArguments request = with_longest_names(lock_of(1));
  ASSERT_EQ(ask(request), LockStatus::kGranted);
  EXPECT_EQ(ask(request), LockStatus::kGranted);
  request.lock.caller_name.back() = 'y';
  EXPECT_EQ(ask(request), LockStatus::kDenied);
}

}  // namespace
}  // namespace nfs::v3::nlm
