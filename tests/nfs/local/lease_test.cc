// Read leases, and opens that give way.
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include <future>

#include "tests/nfs/local/fixture.h"

namespace testing_local {
namespace {

using Lease = std::unique_ptr<ReadLease>;

// Counts the calls of a lease's callback, which may outlast the lease.
class Breaks {
 public:
  void operator()() const { ++*count_; }
  int count() const { return *count_; }
  bool arrives() const {
    return eventually([this] { return count() > 0; });
  }

 private:
  std::shared_ptr<std::atomic<int>> count_ = std::make_shared<std::atomic<int>>(0);
};

class LoweredLimit {
 public:
  LoweredLimit(int resource, rlim_t value) : resource_(resource) {
    EXPECT_EQ(getrlimit(resource, &before_), 0);
    const rlimit lowered{value, before_.rlim_max};
    EXPECT_EQ(setrlimit(resource, &lowered), 0);
  }
  ~LoweredLimit() { setrlimit(resource_, &before_); }

 private:
  int resource_;
  rlimit before_{};
};

class Leases : public StoreTest {
 protected:
  void SetUp() override {
    struct statfs status{};
    ASSERT_EQ(statfs(testing::TempDir().c_str(), &status), 0);
    // A container's folders are on an overlay, which gives no leases.
    if (status.f_type == OVERLAYFS_SUPER_MAGIC) scratch = "/dev/shm/nfs-local-XXXXXX";
    StoreTest::SetUp();
  }

  // One that the server made itself would be open for writing.
  Handle local_file(const std::string& name) {
    write_local(path(name), "text");
    return find(name);
  }
  Result<Lease> lease(const Handle& handle, std::function<void()> on_break = Breaks()) {
    return on_open(handle, DataAccess::kRead, [&](const FileRef& file, const OpenFile& open) {
      return files->lease(file, open, std::move(on_break));
    });
  }
  io::Fd try_to_open_for_writing(const std::string& name) {
    return io::Fd(open(path(name).c_str(), O_WRONLY | O_NONBLOCK));
  }
};
INSTANTIATE_TEST_SUITE_P(, Leases, testing::Values(kModes[0]), testing::PrintToStringParamName());

TEST_P(Leases, HoldUpALocalWriterUntilAllHaveEnded) {
  const Handle file = local_file("file");
  settings.exports.push_back({.name = "/again", .path = top, .identities = {Squash::kNone}});
  reload();
  const Breaks first_breaks;
  const Breaks second_breaks;
  Lease first = must(lease(file, first_breaks));
  Lease second = must(lease(must(look_up(must(mount("/again")), "file")).handle, second_breaks));
  EXPECT_FALSE(try_to_open_for_writing("file"));
  EXPECT_FALSE(lease(file));
  ASSERT_TRUE(first_breaks.arrives() && second_breaks.arrives());
  first.reset();
  EXPECT_FALSE(try_to_open_for_writing("file"));
  second.reset();
  EXPECT_TRUE(try_to_open_for_writing("file"));

  const Breaks again;
  Lease third = must(lease(file, again));
  std::jthread truncator([&] { EXPECT_EQ(truncate(path("file").c_str(), 0), 0); });
  EXPECT_TRUE(again.arrives());
  EXPECT_EQ(read_local(path("file")), "text");
  third.reset();
  EXPECT_EQ(first_breaks.count() + second_breaks.count(), 2);
}

TEST_P(Leases, BreakWhenALocalProgramChangesNamesOrAttributes) {
  const std::string other = path("other");
  const std::vector<std::function<int(const char*)>> changes{
      [&](const char* name) { return ::rename(name, other.c_str()); },
      [&](const char* name) { return ::rename(other.c_str(), name); },
      [&](const char* name) { return ::link(name, other.c_str()); },
      [](const char* name) { return unlink(name); },
      [](const char* name) { return chmod(name, 0600); },
      [](const char* name) { return setxattr(name, "user.a", "x", 1, 0); },
      [](const char* name) {
        const std::array<timespec, 2> only_modified{{{0, UTIME_OMIT}, {1, 0}}};
        return utimensat(AT_FDCWD, name, only_modified.data(), 0);
      }};
  for (size_t index = 0; index < changes.size(); ++index) {
    const std::string name = std::to_string(index);
    const Breaks breaks;
    const Lease held = must(lease(local_file(name), breaks));
    ASSERT_EQ(changes[index](path(name).c_str()), 0) << index;
    ASSERT_TRUE(breaks.arrives()) << index;
  }
}

TEST_P(Leases, OutlastReadingAndChangesToOtherFiles) {
  const Handle file = local_file("file");
  const Breaks breaks;
  const Breaks later;
  const Lease held = must(lease(file, breaks));
  const Lease other = must(lease(local_file("other"), later));
  EXPECT_EQ(read_local(path("file")), must(read(file)));
  EXPECT_TRUE(open_for_locks(file, DataAccess::kRead));
  make_file("new", "text");
  ASSERT_EQ(chmod(path("other").c_str(), 0600), 0);
  ASSERT_TRUE(later.arrives());  // Notices come in order.
  EXPECT_TRUE(lease(file));
  EXPECT_EQ(breaks.count(), 0);
}

TEST_P(Leases, MakeTheServersOwnChangesWaitForTheirEnd) {
  const std::vector<std::function<bool(const Handle&, const std::string&)>> changes{
      [&](const Handle& file, const std::string&) { return write(file, "x").ok(); },
      [&](const Handle& file, const std::string&) { return set(file, {.size_bytes = 0}).ok(); },
      [&](const Handle& file, const std::string&) { return set(file, {.mode = 0600}).ok(); },
      [&](const Handle& file, const std::string&) { return link(file, root, "link").ok(); },
      [&](const Handle&, const std::string& name) { return remove(root, name).ok(); },
      [&](const Handle&, const std::string& name) { return rename(root, name, root, "to").ok(); },
      [&](const Handle& file, const std::string&) {
        return open_for_locks(file, DataAccess::kWrite).ok();
      },
      [&](const Handle& file, const std::string&) {
        const auto set_xattr = [&](const FileRef& found) {
          return files->set_xattr(found, "a", {}, XattrMode::kEither, change);
        };
        return on(file, set_xattr).ok();
      }};
  for (size_t index = 0; index < changes.size(); ++index) {
    const std::string name = std::to_string(index);
    const Handle file = local_file(name);
    const timespec before = stat_local(path(name)).st_ctim;
    const auto broken = std::make_shared<std::promise<void>>();
    std::future<void> recall = broken->get_future();
    Lease held = must(lease(file, [broken] { broken->set_value(); }));
    const std::jthread holder([&] {
      EXPECT_EQ(recall.wait_for(std::chrono::seconds(60)), std::future_status::ready);
      EXPECT_EQ(stat_local(path(name)).st_ctim.tv_nsec, before.tv_nsec) << index;
      held.reset();
    });
    EXPECT_TRUE(changes[index](file, name)) << index;
  }
}

TEST_P(Leases, ThatAreKeptMakeChangesTryLater) {
  const Handle file = local_file("file");
  const ChangeId before = must(attributes(file)).change;
  const Breaks breaks;
  Lease held = must(lease(file, breaks));
  EXPECT_EQ(failure(remove(root, "file")), Failure::kTryLater);
  EXPECT_EQ(failure(write(file, "x")), Failure::kTryLater);
  EXPECT_EQ(failure(set(file, {.mode = 0600})), Failure::kTryLater);
  EXPECT_FALSE(lease(file));
  EXPECT_EQ(breaks.count(), 1);
  EXPECT_EQ(must(attributes(file)).change, before);
  held.reset();
  EXPECT_TRUE(lease(file));
  must(write(file, "x"));
}

TEST_P(Leases, AreNotGivenOnAFileThatIsWrittenChangedOrRemoved) {
  const Handle file = local_file("file");
  {
    const io::Fd writer = try_to_open_for_writing("file");
    EXPECT_FALSE(lease(file));
  }
  {
    const struct stat status = stat_local(path("file"));
    const auto window = must(store->change_point().begin({status.st_dev, status.st_ino}));
    EXPECT_FALSE(lease(file));
  }
  EXPECT_TRUE(lease(file));
  EXPECT_FALSE(lease(make_file("written", "text")));
  const OpenFile open = must(open_file(file, DataAccess::kRead));
  must(remove(root, "file"));
  EXPECT_FALSE(run(files->lease(must(resolve(file)), open, Breaks())));
}

// Otherwise a lease could be given after the watcher was asked, and before the change showed.
TEST_P(Leases, CanSeeAChangeBeforeItsWatcherIsAsked) {
  struct Watcher final : nfs::state::ChangeWatcher {
    Result<void> before_change(const nfs::state::FileKey& file) override {
      if (point->is_changing(file.inode)) return {};
      return Failure::kIo;
    }
    nfs::state::ChangePoint* point = nullptr;
  } watcher;
  watcher.point = &store->change_point();
  watcher.point->set_watcher(&watcher);
  EXPECT_TRUE(watcher.point->begin({1, 2}));
  EXPECT_FALSE(watcher.point->is_changing(2));
}

TEST_P(Leases, NeverOverlapAChange) {
  const FileRef file = must(resolve(local_file("file")));
  const OpenFile open = must(open_file(find("file"), DataAccess::kRead));
  const struct stat status = stat_local(path("file"));
  std::atomic<int> inside = 0;
  const auto be_alone = [&] {
    EXPECT_EQ(++inside, 1);
    std::this_thread::yield();
    --inside;
  };
  std::atomic<bool> changes_are_done = false;
  const std::jthread changer([&] {
    for (int round = 0; round < 300; ++round) {
      if (const auto window = store->change_point().begin({status.st_dev, status.st_ino}))
        be_alone();
      std::this_thread::yield();
    }
    changes_are_done = true;
  });
  while (!changes_are_done) {
    if (const auto held = run(files->lease(file, open, Breaks()))) be_alone();
    std::this_thread::yield();
  }
}

TEST_P(Leases, AreLimitedToAShareOfTheDescriptors) {
  {
    const LoweredLimit limit(RLIMIT_NOFILE, 160);
    restart();
  }
  const Handle file = local_file("file");
  std::vector<Lease> held(10);
  for (Lease& one : held) one = must(lease(file));
  EXPECT_FALSE(lease(file));
  held.pop_back();
  EXPECT_TRUE(lease(file));
}

TEST_P(Leases, BreakWhenNoSignalCanBeQueued) {
  const Breaks breaks;
  const Handle other = local_file("other");
  const Lease held = must(lease(local_file("file"), breaks));
  const Lease bystander = must(lease(other));
  const LoweredLimit limit(RLIMIT_SIGPENDING, 0);
  EXPECT_FALSE(try_to_open_for_writing("file"));
  EXPECT_TRUE(breaks.arrives());
  EXPECT_TRUE(lease(other));
}

TEST_P(Leases, BreakWhenNoticesOfChangesAreLost) {
  const Breaks stalled;
  const Breaks breaks;
  std::promise<void> resume;
  const auto stall = [stalled, resumed = resume.get_future().share()] {
    stalled();
    resumed.wait();
  };
  const Lease first = must(lease(local_file("0"), stall));
  const Lease second = must(lease(local_file("1")));
  const Lease third = must(lease(local_file("file"), breaks));
  const std::array noisy{io::Fd(open(path("0").c_str(), O_RDONLY)),
                         io::Fd(open(path("1").c_str(), O_RDONLY))};
  ASSERT_EQ(fchmod(noisy[0].get(), 0600), 0);
  ASSERT_TRUE(stalled.arrives());
  // Like notices in a row would be merged.
  const int room = std::stoi(read_local("/proc/sys/fs/inotify/max_queued_events"));
  for (int notice = 0; notice <= room; ++notice) fchmod(noisy[notice % 2].get(), 0600);
  EXPECT_EQ(chmod(path("file").c_str(), 0600), 0);
  resume.set_value();
  EXPECT_TRUE(breaks.arrives());
}

using ShareConflicts = Leases;
INSTANTIATE_TEST_SUITE_P(, ShareConflicts, testing::Values(kModes[0]),
                         testing::PrintToStringParamName());

TEST_P(ShareConflicts, LetAnOpenGiveWayOnce) {
  const Handle file = make_file("file", "text");
  std::optional<OpenFile> held(must(open_file(file, DataAccess::kRead, DataAccess::kWrite)));
  int calls = 0;
  store->change_point().set_share_conflict_handler([&](uint64_t inode) {
    EXPECT_EQ(inode, held->inode());
    if (++calls == 3) held.reset();
    return calls > 1;
  });
  EXPECT_EQ(failure(write(file, "x")), Failure::kShareDenied);
  EXPECT_EQ(failure(write(file, "x")), Failure::kShareDenied);
  EXPECT_EQ(calls, 2);
  must(write(file, "x"));
  must(write(file, "x"));
  EXPECT_EQ(calls, 3);
}

}  // namespace
}  // namespace testing_local
