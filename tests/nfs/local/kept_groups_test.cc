// A thread may keep its last caller's groups. They must not reach work that is done as the server,
// which may be on a file system whose daemon goes by them. Only a server that is root switches.
#include "nfs/local/files/closers.h"
#include "nfs/local/identity/identity.h"
#include "tests/nfs/local/watched_fixture.h"

namespace testing_local {
namespace {

using nfs::local::ServerIdentity;

constexpr Mode kOnDisk{"OnDisk", KernelHandles::kFull, io::UseIoUring::kNo};

std::string groups_of(pid_t thread) {
  std::ifstream status("/proc/self/task/" + std::to_string(thread) + "/status");
  std::string groups;
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("Gid:") || line.starts_with("Groups:")) groups += line;
  }
  return groups;
}

class KeptGroups : public WatchedStoreTest {
 protected:
  // Runs `work` after another user's call, and checks the thread of each system call `number`.
  void expect_servers_groups_in(long number, const std::function<void()>& work) {
    size_t seen = 0;
    const auto judge = [&](const SystemCalls::Call& call) {
      if (call.number == SYS_preadv2) return EAGAIN;  // The page is not cached.
      if (call.number != number) return 0;
      ++seen;
      EXPECT_EQ(groups_of(call.thread), groups_of(getpid()));
      return 0;
    };
    for (int round = 0; round < 4; ++round) {
      const Caller server = std::exchange(caller, another_user_if_possible());
      Listing listing;
      must(list(root, listing));
      caller = server;
      judged_by(judge, work);
    }
    EXPECT_GT(seen, 0U);
  }
};
IN_MODES(KeptGroups, kOnDisk);

TEST_P(KeptGroups, DoNotReachASync) {
  watch([this] {
    const Handle file = make_file("file", "text");
    expect_servers_groups_in(SYS_fsync, [&] { must(commit(file)); });
  });
}

TEST_P(KeptGroups, DoNotReachARead) {
  watch([this] {
    const Handle file = make_file("file", "text");
    must(read(file));
    expect_servers_groups_in(SYS_pread64, [&] { must(read(file)); });
  });
}

TEST(ThreadsThatCloseFiles, DoNotInheritKeptGroups) {
  const ServerIdentity server = ServerIdentity::of_this_thread();
  nfs::local::Closers closers;
  std::string groups;
  std::thread([&] {
    const nfs::local::QuickSwitching switching(server, true);
    EXPECT_TRUE(nfs::local::ActingAs(server, Identity(1000, 1000)));
    closers.sync(0, [&] { groups = groups_of(gettid()); });
  }).join();
  closers.wait_until_idle();
  EXPECT_EQ(groups, groups_of(getpid()));
}

}  // namespace
}  // namespace testing_local
