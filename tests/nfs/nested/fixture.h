// A store whose test mounts file systems.
#pragma once

#include "tests/nfs/local/fixture.h"
#include "tests/nfs/nested/private_mounts.h"

namespace testing_local {

// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): its bases have one.
class MountingTest : public StoreTest {
 protected:
  void SetUp() override {
    StoreTest::SetUp();
    if (!mounts) GTEST_SKIP() << mounts.kRequirement;
  }

  void TearDown() override {
    watcher.reset();
    mounts.detach_all();
    StoreTest::TearDown();
  }

  void watch() {
    watcher = must(store->watch([this] { ++withdrawals; }));
  }
  // True if it has withdrawn an export.
  bool refresh() { return must(store->refresh()); }

  // A file system with "file" in it, which keeps its files while it is mounted nowhere else.
  std::string make_disk(const std::string& name) {
    std::string disk = scratch + "/" + name;
    mounts.add_tmpfs(disk);
    write_local(disk + "/file", name);
    return disk;
  }
  void attach(const std::string& disk, const std::string& place) {
    std::filesystem::create_directories(place);
    mounts.bind(disk, place);
  }

  // Of "file" in the directory.
  std::string text_in(const Handle& directory) {
    return must(read(must(look_up(directory, "file")).handle));
  }
  bool has_notice(std::string_view text) const {
    const std::vector<std::string> lines = store->notices();
    return std::any_of(lines.begin(), lines.end(),
                       [&](const std::string& line) { return line.find(text) != line.npos; });
  }

  testing_nested::PrivateMounts mounts;
  std::unique_ptr<nfs::local::MountWatcher> watcher;
  std::atomic<int> withdrawals = 0;
};

}  // namespace testing_local
