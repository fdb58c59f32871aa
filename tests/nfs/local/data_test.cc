#include <dirent.h>

#include <random>

#include "tests/nfs/local/fixture.h"

namespace testing_local {
namespace {

class Data : public StoreTest {
 protected:
  // Of this process, to the export's root and below.
  size_t descriptors_in_export() const {
    const dev_t device = stat_local(top).st_dev;
    const std::unique_ptr<DIR, int (*)(DIR*)> all(opendir("/proc/self/fd"), closedir);
    size_t count = 0;
    while (const dirent* entry = readdir(all.get())) {
      struct stat status{};
      if (entry->d_type == DT_LNK && fstatat(dirfd(all.get()), entry->d_name, &status, 0) == 0 &&
          status.st_dev == device) {
        ++count;
      }
    }
    return count;
  }

  io::Task<> write_at(Handle file, uint64_t offset, std::string text, Stability stability,
                      Change& around) {
    const auto bytes = std::as_bytes(std::span(text));
    const auto written =
        co_await write_through(*files, caller, file, offset, bytes, stability, around);
    EXPECT_TRUE(written && written->bytes == text.size() && written->stability == stability);
  }
};
IN_EVERY_MODE(Data);

TEST_P(Data, RandomWritesReadsAndTruncationsMatchAString) {
  const Handle file = make_file("file");
  std::mt19937 random(6);
  std::string model;
  for (int step = 0; step < 60; ++step) {
    const size_t offset = random() % 30000;
    const size_t bytes = 1 + random() % 9000;
    if (step % 10 == 9) {
      must(set(file, {.size_bytes = offset}));
      model.resize(offset);
    } else if (step % 2 == 0) {
      const std::string text(bytes, static_cast<char>('A' + step));
      ASSERT_EQ(must(write(file, text, offset)).bytes, bytes);
      model.resize(std::max(model.size(), offset + bytes));
      model.replace(offset, bytes, text);
    } else {
      ASSERT_EQ(must(read(file, offset, bytes)),
                model.substr(std::min(offset, model.size()), bytes));
      ASSERT_EQ(at_end, offset + bytes >= model.size());
    }
  }
  EXPECT_EQ(read_local(path("file")), model);
}

TEST_P(Data, IsReadWholeWhenOnlyPartOfItIsCached) {
  std::string text(nfs::kMaxTransferBytes, 'a');
  for (size_t at = 0; at < text.size(); at += 4093) text[at] = static_cast<char>(at);
  const Handle file = make_file("file", text);
  must(commit(file));
  const io::Fd local(open(path("file").c_str(), O_RDONLY));
  for (const off_t cached_bytes : {0, 1 << 18}) {
    ASSERT_EQ(posix_fadvise(local.get(), cached_bytes, 0, POSIX_FADV_DONTNEED), 0);
    EXPECT_TRUE(must(read(file, 0, nfs::kMaxTransferBytes)) == text);
    EXPECT_TRUE(at_end);
  }
}

TEST_P(Data, OffsetsPastFourGibibytesWork) {
  constexpr uint64_t kFar = uint64_t{5} << 30;
  const Handle file = make_file("file");
  must(write(file, "far", kFar));
  EXPECT_EQ(change.after->size_bytes, kFar + 3);
  EXPECT_LT(change.after->used_bytes, 16U << 20);
  EXPECT_EQ(must(read(file, kFar - 1)), std::string("\0far", 4));
  EXPECT_EQ(must(read(file, UINT64_MAX)), "");
  EXPECT_TRUE(at_end);
  EXPECT_EQ(failure(write(file, "x", UINT64_MAX)), Failure::kTooLarge);
  EXPECT_EQ(failure(set(file, {.size_bytes = UINT64_MAX})), Failure::kTooLarge);
  EXPECT_EQ(must(write(file, "", 2 * kFar)).bytes, 0U);
  EXPECT_EQ(change.after->size_bytes, kFar + 3);
}

TEST_P(Data, TheVerifierChangesOnlyOnRestart) {
  const Handle file = make_file("file");
  const WriteVerifier first = must(write(file, "text")).verifier;
  reload();
  EXPECT_EQ(must(commit(file)), first);
  restart();
  EXPECT_NE(must(commit(file)), first);
}

TEST_P(Data, AnOwnerUsesAFileWhateverItsMode) {
  const Handle file = make_file("file", "one", 0);
  restart();
  must(write(file, "two", 3));
  must(set(file, {.size_bytes = 5}));
  EXPECT_EQ(must(read(file)), "onetw");
  EXPECT_EQ(stat_local(path("file")).st_mode & ALLPERMS, 0U);
}

TEST_P(Data, OnlyRegularFilesHaveData) {
  const Handle fifo = must(create(root, "fifo", {FileType::kFifo})).handle;
  EXPECT_EQ(failure(read(fifo)), Failure::kWrongType);
  EXPECT_EQ(failure(write(fifo, "x")), Failure::kWrongType);
  EXPECT_EQ(failure(open_for_locks(fifo, DataAccess::kRead)), Failure::kWrongType);
  EXPECT_EQ(failure(read(root)), Failure::kIsDirectory);
  EXPECT_EQ(failure(commit(root)), Failure::kIsDirectory);
}

TEST_P(Data, EachLockableFileIsADescriptionOfItsOwn) {
  const Handle file = make_file("file");
  const io::Fd first = must(open_for_locks(file, DataAccess::kReadWrite)).take_lock_descriptor();
  const io::Fd second = must(open_for_locks(file, DataAccess::kReadWrite)).take_lock_descriptor();
  struct flock lock{.l_type = F_WRLCK};
  EXPECT_EQ(fcntl(first.get(), F_OFD_SETLK, &lock), 0);
  EXPECT_EQ(fcntl(second.get(), F_OFD_SETLK, &lock), -1);
}

TEST_P(Data, AChangeIsAtomicForALoneWriterAndIsHonestInACrowd) {
  const Handle file = make_file("file", "12");
  must(write(file, "345", 2));
  ASSERT_TRUE(is_atomic(change));
  EXPECT_EQ(change.before->size_bytes, 2U);
  EXPECT_EQ(change.after->size_bytes, 5U);

  std::array<Change, 24> changes;
  std::vector<io::Task<>> writes;
  for (size_t index = 0; index < changes.size(); ++index) {
    const auto stability = static_cast<Stability>(index % 3);
    writes.push_back(write_at(file, 5 + index, "x", stability, changes[index]));
  }
  run_together(writes);
  EXPECT_EQ(must(read(file)), "12345" + std::string(changes.size(), 'x'));
  for (size_t index = 0; index < changes.size(); ++index) {
    const Change& around = changes[index];
    ASSERT_TRUE(around.before && around.after);
    if (!around.atomic) continue;
    EXPECT_EQ(around.before->size_bytes, 5 + index);
    EXPECT_EQ(around.after->size_bytes, 6 + index);
  }
}

TEST_P(Data, SeveralLoopsShareOneStore) {
  settings.max_open_files = 1;
  restart();
  const Handle file = make_file("file");
  constexpr size_t kLoops = 3;
  constexpr size_t kRounds = 8;
  const auto work = [&](size_t index) {
    const auto own_loop = must(io::Loop::create(blocking, GetParam().io_uring));
    const auto own_files = store->file_system();
    const std::array byte{std::byte{'x'}};
    for (size_t round = 0; round < kRounds; ++round) {
      Change around;
      const std::string name = std::to_string(round * kLoops + index);
      const FileRef directory = must(own_loop->block_on(own_files->resolve(caller, root)));
      EXPECT_TRUE(own_loop->block_on(own_files->create(directory, name, {}, around)));
      EXPECT_TRUE(own_loop->block_on(write_through(*own_files, caller, file, round * kLoops + index,
                                                   byte, Stability::kDataSync, around)));
    }
  };
  std::array<std::thread, kLoops> threads;
  for (size_t index = 0; index < kLoops; ++index) threads[index] = std::thread(work, index);
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(must(read(file)), std::string(kLoops * kRounds, 'x'));
}

TEST_P(Data, ARemovedFileIsClosedBeforeTheReply) {
  const size_t before = descriptors_in_export();
  const Handle file = make_file("file", "text");
  must(read(file));
  must(remove(root, "file"));
  EXPECT_LE(descriptors_in_export(), before);
}

class OpenFiles : public Data {};
// The cache is the same in every mode, and these take a while.
INSTANTIATE_TEST_SUITE_P(, OpenFiles, testing::Values(kModes[0]),
                         testing::PrintToStringParamName());

TEST_P(OpenFiles, AreBoundedAndAreClosedWhenIdle) {
  stop();
  const size_t unrelated = descriptors_in_export();
  settings.max_open_files = 16;
  restart();
  for (int index = 0; index < 60; ++index) {
    const std::string name = std::to_string(index);
    write_local(path(name), "text");
    const Handle file = find(name);
    must(write(file, "next"));
    EXPECT_EQ(must(read(file)), "next");
  }
  constexpr size_t kExportRoot = 1;
  constexpr size_t kInUseAtTheLastEviction = 4;
  EXPECT_LE(descriptors_in_export(), unrelated + kExportRoot + 3 * (16 + kInUseAtTheLastEviction));
  EXPECT_TRUE(eventually([&] { return descriptors_in_export() == unrelated + kExportRoot; }));

  must(store->reload({}));
  run(io::sleep_for(std::chrono::milliseconds(1)));  // The loop takes a turn, with no call.
  EXPECT_TRUE(eventually([&] { return descriptors_in_export() == unrelated; }));
}

}  // namespace
}  // namespace testing_local
