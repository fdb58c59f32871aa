// A pipe stands for a file on another file system, and flock() and close() stop on it at will.
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "tests/nfs/state/state_fixture.h"

namespace {

std::atomic<long> stopped_call = 0;
std::atomic<int> stopped_threads = 0;

int call_unless_stopped(long number, int fd, int argument) {
  struct stat status{};
  if (stopped_call == number && fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode)) {
    ++stopped_threads;
    stopped_call.wait(number);
    --stopped_threads;
  }
  return static_cast<int>(syscall(number, fd, argument));
}

}  // namespace

extern "C" int flock(int fd, int operation) noexcept {
  return call_unless_stopped(SYS_flock, fd, operation);
}

extern "C" int close(int fd) { return call_unless_stopped(SYS_close, fd, 0); }

namespace nfs::state {
namespace {

class StuckFileSystemTest : public testing_locks::StateThreadTest,
                            public testing::WithParamInterface<long> {
 protected:
  static constexpr int kCalls = 2 * FileTurns::kMaxThreads;

  void TearDown() override {
    resume();
    StateThreadTest::TearDown();
  }

  static void resume() {
    stopped_call = 0;
    stopped_call.notify_all();
  }

  static io::Fd open_pipe() {
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
    syscall(SYS_close, ends[1]);
    return io::Fd(ends[0]);
  }

  io::Task<> lock_and_unlock_pipe(int number) {
    LockRequest request;
    request.file = fs::Handle(std::as_bytes(std::span(&number, 1)));
    request.owner.client = "a";
    io::Task<LockAnswer> locking = locks().lock(request, open_pipe());
    const LockAnswer answer = co_await locking;
    EXPECT_EQ(answer.outcome, Outcome::kGranted);
    io::Task<Outcome> unlocking = locks().unlock(request);
    co_await unlocking;
    ++finished_;
  }

  int finished_ = 0;
};

TEST_P(StuckFileSystemTest, ItTakesOneThreadAndHoldsUpNoOtherFileSystem) {
  const testing_locks::ScratchFile file;
  const LockRequest first{file.handle(), {"a"}, {{}, LockMode::kExclusive}};
  const LockRequest second{file.handle(), {"b"}, {{}, LockMode::kExclusive}};
  stopped_call = GetParam();
  for (int count = 1; count <= kCalls; ++count) io::spawn(lock_and_unlock_pipe(-count));
  ASSERT_TRUE(run_until([] { return stopped_threads > 0; }));

  EXPECT_EQ(run(locks().lock(first, file.open())).outcome, Outcome::kGranted);
  EXPECT_EQ(run(locks().lock(second, file.open())).outcome, Outcome::kConflict);
  locks().release_client("a");
  EXPECT_EQ(run(locks().lock(second, file.open())).outcome, Outcome::kGranted);
  EXPECT_GT(locks().counts().locks, 0);
  EXPECT_EQ(stopped_threads, 1);
  EXPECT_EQ(finished_, 0);

  resume();
  EXPECT_TRUE(run_until([&] { return finished_ == kCalls; }));
  EXPECT_EQ(locks().counts().files, 1);
}

TEST_F(StuckFileSystemTest, ItsLocksAreStillListed) {
  const LockRequest held{.owner = {"b"}};
  ASSERT_EQ(run(locks().lock(held, open_pipe())).outcome, Outcome::kGranted);
  stopped_call = SYS_flock;
  io::spawn(lock_and_unlock_pipe(1));
  ASSERT_TRUE(run_until([] { return stopped_threads > 0; }));
  std::vector<std::string> holders;
  locks().table().for_each([&](const Held& one) { holders.push_back(one.owner.client); });
  EXPECT_EQ(holders, std::vector<std::string>{"b"});
  EXPECT_TRUE(locks().table().path_of(held.file).starts_with("pipe:"));
  resume();
  ASSERT_TRUE(run_until([&] { return finished_ == 1; }));
}

TEST_F(StuckFileSystemTest, AnUnlockIsToldToTryLaterOnceTheLineHasLongStoodStill) {
  const LockRequest held{.owner = {"b"}};
  ASSERT_EQ(run(locks().lock(held, open_pipe())).outcome, Outcome::kGranted);
  stopped_call = SYS_flock;
  io::spawn(lock_and_unlock_pipe(1));
  ASSERT_TRUE(run_until([] { return stopped_threads > 0; }));
  run(io::sleep_for(FileTurns::kSlowTurn + std::chrono::milliseconds(500)));
  EXPECT_EQ(run(locks().unlock(held)), Outcome::kTryLater);
  resume();
  ASSERT_TRUE(run_until([&] { return finished_ == 1; }));
  EXPECT_EQ(run(locks().unlock(held)), Outcome::kGranted);
}

INSTANTIATE_TEST_SUITE_P(Calls, StuckFileSystemTest, testing::Values(SYS_flock, SYS_close));

}  // namespace
}  // namespace nfs::state
