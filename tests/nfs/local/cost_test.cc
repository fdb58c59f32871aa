// What calls cost in deep, wide and large trees, counted in system calls.
#include <filesystem>
#include <set>

#include "tests/nfs/local/watched_fixture.h"

namespace testing_local {
namespace {

class DeepTrees : public WatchedStoreTest {
 protected:
  // Makes "d", and `levels` - 1 more below it. Gives the deepest.
  io::Fd make_chain(size_t levels) {
    io::Fd at(open(top.c_str(), O_PATH));
    for (size_t level = 0; level < levels; ++level) {
      EXPECT_EQ(mkdirat(at.get(), "d", 0755), 0);
      at = io::Fd(openat(at.get(), "d", O_PATH));
    }
    return at;
  }

  // No path is short enough for the usual way.
  void TearDown() override {
    stop();
    ::rename(path("d").c_str(), (scratch + "/d").c_str());
    const io::Fd folder(open(scratch.c_str(), O_PATH));
    while (renameat(folder.get(), "d/d", folder.get(), "rest") == 0) {
      ASSERT_EQ(renameat(folder.get(), "rest", folder.get(), "d"), 0);
    }
    WatchedStoreTest::TearDown();
  }

  // Calls beyond `limit` fail, so that a walk that would take minutes does not.
  std::optional<Failure> get_attributes_within(size_t limit, const Handle& handle) {
    constexpr size_t kMostOnTheLoop = 50;
    size_t made = 0;
    size_t on_the_loop = 0;
    const auto judge = [&](const SystemCalls::Call& call) {
      if (call.on_first_thread) ++on_the_loop;
      return ++made > limit ? EIO : 0;
    };
    const auto outcome = failure(judged_by(judge, [&] { return attributes(handle); }));
    EXPECT_LE(made, limit);
    EXPECT_LE(on_the_loop, kMostOnTheLoop);
    return outcome;
  }
};
IN_MODES(DeepTrees, kInMemory, kSearchedInMemory);

TEST_P(DeepTrees, CostOneWalkOffTheLoopAndThenLittle) {
  constexpr size_t kDepth = 4200;
  const Handle bottom = make_directory(root, "bottom");
  ASSERT_EQ(renameat(AT_FDCWD, path("bottom").c_str(), make_chain(kDepth - 1).get(), "d"), 0);
  watch([&] {
    const bool searches = geteuid() != 0 || kernel_handles != KernelHandles::kFull;
    EXPECT_EQ(get_attributes_within(searches ? 10 * kDepth : 150, bottom), std::nullopt);
    EXPECT_EQ(get_attributes_within(150, bottom), std::nullopt);
    must(create(bottom, "file"));
    must(remove(bottom, "file"));
    std::filesystem::rename(path("d"), scratch + "/d");
    EXPECT_EQ(get_attributes_within(300, bottom), Failure::kStale);
  });
}

TEST_P(DeepTrees, AreInsideOrOutsideAtEveryDepth) {
  make_chain(300);
  std::vector<Handle> levels;
  for (const int depth : {1, 15, 16, 17, 18, 255, 256, 257, 271, 272, 273, 274, 300}) {
    std::string name = "/data";
    for (int level = 0; level < depth; ++level) name += "/d";
    levels.push_back(must(mount(name)));
  }
  restart();
  for (int round = 0; round < 2; ++round) {
    for (const Handle& level : levels) must(attributes(level));
  }
  std::filesystem::rename(path("d"), scratch + "/d");
  for (const Handle& level : levels) {
    ASSERT_EQ(failure(attributes(level)), Failure::kStale);
  }
}

class SmallFiles : public WatchedStoreTest {};
IN_MODES(SmallFiles, kInMemory);

// Only root may open handles, so any other server opens each entry.
TEST_P(SmallFiles, AreListedRenamedAndRemovedWithoutBeingOpened) {
  constexpr size_t kEntries = 20;
  for (size_t file = 0; file < kEntries; ++file) write_local(path(std::to_string(file)), "");
  watch([&] {
    caller = another_user_if_possible();
    const Handle first = find("0");
    Listing listing;
    const size_t opens = count_calls(SYS_openat2, [&] {
      must(list(root, listing));
      must(rename(root, "0", root, "1"));
      must(remove(root, "2"));
    });
    if (geteuid() == 0) {
      EXPECT_EQ(opens, 2U) << "one for each dot";
    }
    EXPECT_EQ(find("1"), first);
    for (const Listing::Item& item : listing.items) {
      if (item.name.size() != 2 || item.name == "..") continue;
      ASSERT_TRUE(item.details);
      EXPECT_EQ(item.details->handle, find(item.name));
    }
    EXPECT_EQ(listing.items.size(), kEntries + 2);
  });
}

class Searches : public WatchedStoreTest {};
IN_MODES(Searches, kSearchedInMemory);

TEST_P(Searches, AfterARestartReadEachDirectoryOnce) {
  constexpr size_t kFolders = 40;
  constexpr size_t kReadsPerPass = 2 * (kFolders + 1);
  std::map<std::string, Handle> kept;
  std::vector<Handle> removed;
  for (size_t index = 0; index < kFolders; ++index) {
    const std::string name = std::to_string(index);
    const Handle folder = make_directory(root, name);
    kept[name] = must(create(folder, "kept")).handle;
    removed.push_back(must(create(folder, "removed")).handle);
    must(remove(folder, "removed"));
  }
  watch([&] {
    const auto find_the_kept = [&] {
      for (const auto& [name, file] : kept) must(attributes(file));
    };
    const auto miss_the_removed = [&] {
      for (const Handle& file : removed) EXPECT_EQ(failure(attributes(file)), Failure::kStale);
    };
    EXPECT_LE(count_calls(SYS_getdents64, find_the_kept), kReadsPerPass);
    EXPECT_LE(count_calls(SYS_getdents64, miss_the_removed), 3 * kReadsPerPass);
    // Whichever way a search goes, one of two orders has each file just past the last.
    for (const bool backwards : {false, true}) {
      restart();
      const auto find_in_order = [&] {
        for (size_t index = 0; index < kFolders; ++index) {
          must(attributes(kept[std::to_string(backwards ? kFolders - 1 - index : index)]));
        }
      };
      EXPECT_LE(count_calls(SYS_getdents64, find_in_order), kReadsPerPass);
    }
  });
}

TEST_P(Searches, FindWhatMovedWhileTheyWerePaused) {
  std::vector<Handle> found;
  for (const char* name : {"a", "b", "c"}) {
    found.push_back(must(create(make_directory(make_directory(root, name), "in"), "file")).handle);
  }
  restart();
  must(attributes(found[1]));
  for (const std::string name : {"a", "b", "c"})
    std::filesystem::rename(path(name), path(name + "2"));
  for (const Handle& file : found) must(attributes(file));
}

class LargeListings : public WatchedStoreTest {};
IN_MODES(LargeListings, kInMemory);

TEST_P(LargeListings, ReadTheDirectoryAFewTimesThoughItChangesAndIsClosed) {
  constexpr size_t kEntries = 2000;
  const Handle folder = make_directory(root, "folder");
  for (size_t index = 0; index < kEntries; ++index) {
    ASSERT_EQ(mknod(path("folder/" + std::to_string(index)).c_str(), S_IFREG | 0600, 0), 0);
  }
  watch([&] {
    Listing listing;
    bool ended = false;
    const auto next_page = [&] {
      ended = must(list(folder, listing, 200, Details::kNamesOnly)).end_of_directory;
    };
    const size_t reads_per_pass = count_calls(SYS_getdents64, next_page);
    size_t reads = 0;
    while (!ended) {
      write_local(path("folder/new" + std::to_string(listing.items.size())), "");
      restart();  // Closes the directory, as a pause would.
      reads += count_calls(SYS_getdents64, next_page);
    }
    EXPECT_LE(reads, 3 * reads_per_pass);
    std::multiset<std::string> names;
    for (const Listing::Item& item : listing.items) names.insert(item.name);
    for (size_t index = 0; index < kEntries; ++index)
      ASSERT_EQ(names.count(std::to_string(index)), 1U);
  });
}

}  // namespace
}  // namespace testing_local
