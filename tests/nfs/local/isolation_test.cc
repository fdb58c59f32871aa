// What one export, or many held files, cost the others.
#include "nfs/local/export_opener.h"
#include "nfs/local/local_file_system.h"
#include "tests/nfs/local/fixture.h"

namespace testing_local {
namespace {

// Stands in for a file system that does not answer.
class Blockage final : public DirectorySink {
 public:
  bool add(const DirectoryEntry& /*entry*/) override {
    wait();
    return false;
  }
  void wait() { cleared_.wait(false); }
  void clear() {
    cleared_ = true;
    cleared_.notify_all();
  }

 private:
  std::atomic<bool> cleared_ = false;
};

// Serves /data and /other from resources that the test can reach.
class Isolation : public StoreTest {
 protected:
  void serve(size_t max_open_files) {
    stop();
    settings.exports.push_back({.name = "/other", .path = top, .identities = {Squash::kNone}});
    resources = std::make_unique<nfs::local::ExportResources>(
        settings.state_dir, nfs::local::HandleKey(nfs::local::HandleKey::Bytes{}), max_open_files);
    resources->exports.replace(must(nfs::local::ExportOpener(*resources).open(settings.exports)));
    files = std::make_unique<nfs::local::LocalFileSystem>(*resources);
    root = must(mount("/data"));
  }

  void TearDown() override {
    files.reset();
    resources.reset();
    StoreTest::TearDown();
  }

  io::Task<> list_into(Blockage& blockage) {
    const auto directory = co_await files->resolve(caller, root);
    const auto listed =
        co_await files->list(*directory, Cookie::kStart, Details::kNamesOnly, blockage);
    ++(listed ? answered : deferred);
    if (!listed) {
      EXPECT_EQ(listed.error(), Failure::kTryLater);
    }
  }

  void turn_loop() { run(io::sleep_for(std::chrono::milliseconds(1))); }

  std::unique_ptr<nfs::local::ExportResources> resources;
  size_t answered = 0;
  size_t deferred = 0;
};
INSTANTIATE_TEST_SUITE_P(, Isolation, testing::Values(kModes[0]),
                         testing::PrintToStringParamName());

TEST_P(Isolation, AStuckExportDefersItsExcessAndLeavesTheClientItsOtherExports) {
  constexpr size_t kCalls = 300;
  serve(64);
  const Handle file = make_file("file");
  Blockage blockage;
  for (size_t call = 0; call < kCalls; ++call) io::spawn(list_into(blockage));
  const Handle other = must(mount("/other"));
  must(write(must(create(other, "new")).handle, "text", 0, Stability::kFileSync));

  for (unsigned tick = 0; tick < 2 * nfs::local::FileSystemQueue::kPatienceTicks; ++tick) {
    resources->disks.tick();
  }
  turn_loop();
  EXPECT_GE(deferred, kCalls - nfs::local::DiskBudget::kMostClientCalls / 2);
  const auto table = resources->exports.current();
  EXPECT_TRUE(table->with_name("/data")->queue->activity().stuck_for);
  EXPECT_FALSE(table->with_name("/other")->queue->activity().stuck_for);
  EXPECT_TRUE(attributes(file));
  EXPECT_EQ(must(read(must(look_up(other, "new")).handle)), "text");

  blockage.clear();
  while (answered + deferred < kCalls) turn_loop();
  EXPECT_GT(answered, 0U);
  EXPECT_FALSE(table->with_name("/data")->queue->activity().stuck_for);
}

TEST_P(Isolation, HeldFilesAreNotVisitedAgainAndAreClosedOnceLetGo) {
  constexpr size_t kHeld = 300;
  serve(16);
  std::vector<OpenFile> held;
  for (size_t index = 0; index < kHeld; ++index) {
    const std::string name = std::to_string(index);
    write_local(path(name), "");
    held.push_back(must(open_file(find(name), DataAccess::kRead, DataAccess::kWrite)));
  }
  // Looking at every held file for each insertion would make this about 10 for each.
  EXPECT_LE(resources->open_files.visits(), 3 * kHeld);
  EXPECT_EQ(failure(write(find("0"), "x")), Failure::kShareDenied);

  const Handle first = find("0");
  ASSERT_NE(resources->open_files.find(first), nullptr);
  held.clear();
  for (size_t index = kHeld; index < 2 * kHeld; ++index) {
    write_local(path(std::to_string(index)), "");
    must(read(find(std::to_string(index))));
  }
  EXPECT_EQ(resources->open_files.find(first), nullptr);
}

TEST_P(Isolation, TheLongestNameThatStartsAPathIsItsExport) {
  ASSERT_EQ(mkdir(path("a").c_str(), 0755), 0);
  ASSERT_EQ(mkdir(path("a/b").c_str(), 0755), 0);
  settings.exports = {{.name = "/", .path = top}, {.name = "/a/b", .path = path("a")}};
  reload();
  const auto inode_at = [&](std::string_view name) {
    return must(attributes(must(mount(name)))).file_id;
  };
  EXPECT_EQ(inode_at("/"), stat_local(top).st_ino);
  EXPECT_EQ(inode_at("/a"), stat_local(path("a")).st_ino);
  EXPECT_EQ(inode_at("//a/./b/"), stat_local(path("a")).st_ino);
  EXPECT_EQ(inode_at("/a/b/b"), stat_local(path("a/b")).st_ino);
  EXPECT_EQ(failure(mount("/a/bb")), Failure::kNotFound);
}

TEST(Closers, AFileSystemThatDoesNotAnswerKeepsOnlyItsOwnFilesOpen) {
  Blockage blockage;
  nfs::local::Closers closers;
  std::atomic<int> closed = 0;
  const auto file = [&] { return std::shared_ptr<void>(nullptr, [&](void*) { ++closed; }); };
  closers.close(1, std::shared_ptr<void>(nullptr, [&](void*) { blockage.wait(); }));
  closers.close(1, file());
  closers.close(2, file());
  closers.help(2);
  EXPECT_TRUE(eventually([&] { return closers.unclosed() == 2; }));
  EXPECT_EQ(closed, 1);
  blockage.clear();
  closers.wait_until_idle();
  EXPECT_EQ(closed, 2);
}

}  // namespace
}  // namespace testing_local
