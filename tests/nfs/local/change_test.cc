// The point that every change passes, and the change ids that come of it.
#include <functional>
#include <set>

#include "tests/nfs/local/fixture.h"

namespace testing_local {
namespace {

using nfs::state::FileKey;

struct RefusingWatcher final : nfs::state::ChangeWatcher {
  Result<void> before_change(const FileKey& file) override {
    if (file == refused) return Failure::kTryLater;
    return {};
  }
  FileKey refused;
};

class Changes : public StoreTest {
 protected:
  void SetUp() override {
    StoreTest::SetUp();
    file = make_file("file", "text");
    folder = make_directory(root, "folder");
    store->change_point().set_watcher(&watcher);
  }

  // Enough to show any of the changes below.
  std::string picture() const {
    std::string text = read_local(path("file")) + read_local(path("folder/old"));
    for (const char* name : {"file", "new", "folder", "folder/old"}) {
      struct stat status{};
      lstat(path(name).c_str(), &status);
      text += " " + std::to_string(status.st_mode) + "," + std::to_string(status.st_nlink);
    }
    return text;
  }

  // While the watcher refuses any one of `names`, the operation must fail and change nothing.
  template <class Operation>
  void expect_passes(std::initializer_list<const char*> names, const Operation& operation,
                     int line = __builtin_LINE()) {
    SCOPED_TRACE(line);
    const std::string before = picture();
    for (const char* name : names) {
      const struct stat status = stat_local(path(name));
      watcher.refused = {status.st_dev, status.st_ino};
      EXPECT_EQ(failure(operation()), Failure::kTryLater) << name;
      EXPECT_EQ(picture(), before) << name;
    }
    watcher.refused = {};
    EXPECT_EQ(failure(operation()), std::nullopt);
    EXPECT_NE(picture(), before);
  }

  ChangeId id_of(const Handle& handle) { return must(attributes(handle)).change; }

  RefusingWatcher watcher;
  Handle file;
  Handle folder;
};
IN_EVERY_MODE(Changes);

TEST_P(Changes, OfDataAndAttributesPassThePointFirst) {
  using Tag = AclEntry::Tag;
  const Acl acl{{Tag::kOwner, 7}, {Tag::kOwningGroup, 0}, {Tag::kOther, 0}};
  const NewFile truncating{.attributes = {.size_bytes = 0}, .mode = CreateMode::kUnchecked};
  expect_passes({"file"}, [&] { return write(file, "n"); });
  expect_passes({"file"}, [&] { return set(file, {.size_bytes = 2}); });
  expect_passes({"file"}, [&] { return set(file, {.mode = 0600}); });
  expect_passes({"file"}, [&] { return set_acls(file, &acl); });
  expect_passes({".", "file"}, [&] { return create(root, "file", truncating); });
}

TEST_P(Changes, OfNamesPassThePointFirstForEachFileConcerned) {
  for (const FileType type : {FileType::kRegular, FileType::kSymlink, FileType::kFifo}) {
    expect_passes({"."}, [&] { return create(root, "new", {.type = type, .link_target = "x"}); });
    expect_passes({".", "new"}, [&] { return remove(root, "new"); });
  }
  expect_passes({"."}, [&] { return create(root, "new", {FileType::kDirectory}); });
  expect_passes({".", "new"}, [&] { return remove_directory(root, "new"); });
  expect_passes({".", "file"}, [&] { return link(file, root, "new"); });
  write_local(path("folder/old"), "old");
  expect_passes({".", "folder", "new", "folder/old"},
                [&] { return rename(root, "new", folder, "old"); });
  expect_passes({".", "file"}, [&] { return rename(root, "file", root, "new"); });
}

TEST_P(Changes, EachGiveANewIdThatLaterCallsAgreeOn) {
  std::set<ChangeId> seen{ChangeId::kUnknown};
  for (int round = 0; round < 100; ++round) {
    const ChangeId before = id_of(file);
    must(write(file, "x"));
    ASSERT_TRUE(is_atomic(change));
    const Change around = change;
    EXPECT_EQ(around.before->change, before);
    EXPECT_EQ(around.after->change, id_of(file));
    EXPECT_TRUE(seen.insert(id_of(file)).second);
  }
  const ChangeId last = id_of(file);
  must(read(file));
  must(commit(file));
  Listing listing;
  const ChangeId of_root = must(list(root, listing)).attributes.change;
  EXPECT_EQ(of_root, id_of(root));
  for (const Listing::Item& item : listing.items) {
    EXPECT_EQ(item.details.value().attributes.change == last, item.name == "file");
  }
}

TEST_P(Changes, ByALocalProgramMoveTheIdToo) {
  const ChangeId before = id_of(file);
  EXPECT_TRUE(eventually([&] {
    write_local(path("file"), "local");
    return id_of(file) != before;
  }));
}

constexpr uint64_t kFiles = 600000;  // Enough that some share all entries with the first.

TEST(ChangePoint, AFileThatNobodyChangesKeepsItsId) {
  const auto point = std::make_unique<nfs::state::ChangePoint>();
  const nfs::fs::Time earlier{time(nullptr) - 60, 0};
  std::set<ChangeId> ids;
  for (uint64_t inode = 1; inode < 20000; ++inode) ASSERT_TRUE(point->begin({1, inode}));
  for (uint64_t inode = 20000; inode < 40000; ++inode) {
    ids.insert(point->mark(inode).change_id(earlier));
  }
  EXPECT_EQ(ids.size(), 1U);
}

TEST(ChangePoint, AnIdNeverReturnsWithinItsTickThoughOtherFilesChange) {
  const auto point = std::make_unique<nfs::state::ChangePoint>();
  for (uint64_t inode = 0; inode < kFiles; ++inode) {
    const nfs::fs::Time now{time(nullptr), 0};
    const nfs::state::ChangeMark before = point->mark(0);
    ASSERT_TRUE(point->begin({1, inode}));
    if (point->mark(0) == before) continue;
    ASSERT_NE(point->mark(0).change_id(now), nfs::state::ChangeMark().change_id(now)) << inode;
  }
}

TEST(ChangePoint, TellsChangesInOneTickApartAndKnowsAnOverlap) {
  const auto point = std::make_unique<nfs::state::ChangePoint>();
  const FileKey key{1, 2};
  const Attributes same{.changed = {1000, 0}};
  Change first;
  Change second;
  const auto early_mark = point->mark(key.inode);
  must(point->begin(key, early_mark)).close(same, same, first);
  must(point->begin(key, point->mark(key.inode))).close(same, same, second);
  EXPECT_TRUE(first.atomic && second.atomic);
  EXPECT_NE(first.after->change, early_mark.change_id(same.changed));
  EXPECT_NE(first.after->change, second.after->change);

  must(point->begin(key, early_mark)).close(same, same, first);
  EXPECT_FALSE(first.atomic);
  auto outer = must(point->begin(key, point->mark(key.inode)));
  must(point->begin(key, point->mark(key.inode))).close(same, same, second);
  outer.close(same, same, first);
  EXPECT_FALSE(first.atomic || second.atomic);
  EXPECT_TRUE(first.before && second.before);
}

}  // namespace
}  // namespace testing_local
