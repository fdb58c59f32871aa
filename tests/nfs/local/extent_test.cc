// Allocating, holes, copying and cloning.
#include <sys/mman.h>

#include <random>

#include "nfs/local/files/range_copier.h"
#include "nfs/local/posix/status.h"
#include "tests/nfs/local/fixture.h"

namespace testing_local {
namespace {

constexpr uint64_t kMebibyte = 1 << 20;

class Extents : public StoreTest {
 protected:
  struct Opened {
    FileRef file;
    OpenFile open;
  };

  Opened open_for(const Handle& handle, DataAccess access = DataAccess::kReadWrite) {
    return {must(resolve(handle)), must(open_file(handle, access))};
  }
  Result<void> change_space(const Opened& file, Extent extent, Space space) {
    return run(files->change_space(file.file, file.open, extent, space));
  }
  Result<Sought> seek(const Opened& file, uint64_t offset, Content content) {
    return run(files->seek(file.file, file.open, offset, content));
  }
  Result<Copied> copy(const Opened& from, uint64_t from_offset, const Opened& to,
                      uint64_t to_offset, uint64_t bytes) {
    return run(
        files->copy({from.file, from.open, from_offset, to.file, to.open, to_offset, bytes}));
  }
  Result<void> clone(const Opened& from, const Opened& to) {
    return run(files->clone({from.file, from.open, 0, to.file, to.open, 0, 0}));
  }
  uint64_t used_bytes(std::string_view name) { return stat_local(path(name)).st_blocks * 512; }
};
INSTANTIATE_TEST_SUITE_P(, Extents, testing::Values(kModes[0]), testing::PrintToStringParamName());

TEST_P(Extents, AreAllocatedAndFreed) {
  const Handle handle = make_file("file", "text");
  const Opened file = open_for(handle);
  const ChangeId before = must(attributes(handle)).change;
  must(change_space(file, {0, kMebibyte}, Space::kAllocate));
  EXPECT_GE(used_bytes("file"), kMebibyte);
  EXPECT_NE(must(attributes(handle)).change, before);
  must(change_space(file, {2, 2 * kMebibyte}, Space::kDeallocate));
  EXPECT_LT(used_bytes("file"), kMebibyte / 4);
  EXPECT_EQ(must(attributes(handle)).size_bytes, kMebibyte);
  EXPECT_EQ(must(read(handle, 0, 4)), std::string("te\0\0", 4));
  EXPECT_EQ(failure(change_space(file, {0, 0}, Space::kAllocate)), Failure::kInvalid);
  EXPECT_EQ(failure(change_space(file, {1, UINT64_MAX}, Space::kAllocate)), Failure::kTooLarge);
  EXPECT_EQ(failure(change_space(file, {UINT64_MAX, 1}, Space::kAllocate)), Failure::kTooLarge);
}

TEST_P(Extents, AreFoundBySeeking) {
  const Handle handle = make_file("file");
  must(write(handle, "text", 4 * kMebibyte));
  const Opened file = open_for(handle, DataAccess::kWrite);
  const auto finds = [&](uint64_t from, Content content) {
    const Sought sought = must(seek(file, from, content));
    return std::pair(sought.offset, sought.end_of_file);
  };
  EXPECT_EQ(finds(1, Content::kHole), std::pair(uint64_t{1}, false));
  EXPECT_EQ(finds(1, Content::kData), std::pair(4 * kMebibyte, false));
  EXPECT_EQ(finds(4 * kMebibyte, Content::kHole), std::pair(4 * kMebibyte + 4, true));
  EXPECT_EQ(failure(seek(file, 4 * kMebibyte + 4, Content::kHole)), Failure::kPastEnd);
  EXPECT_EQ(failure(seek(file, UINT64_MAX, Content::kData)), Failure::kPastEnd);
  must(set(handle, {.size_bytes = 16 * kMebibyte}));
  EXPECT_EQ(failure(seek(file, 8 * kMebibyte, Content::kData)), Failure::kPastEnd);
}

TEST_P(Extents, AreCopiedWithinBounds) {
  const Opened from = open_for(make_file("from", "0123456789"));
  const Handle target = make_file("to", "abc");
  const Opened to = open_for(target);
  const Copied copied = must(copy(from, 6, to, 2, 0));
  EXPECT_EQ(copied.bytes, 4U);
  EXPECT_EQ(copied.verifier, must(commit(target)));
  EXPECT_EQ(must(copy(from, 10, to, 0, 0)).bytes, 0U);
  EXPECT_EQ(failure(copy(from, 11, to, 0, 0)), Failure::kInvalid);
  EXPECT_EQ(failure(copy(from, 6, to, 0, 5)), Failure::kInvalid);
  EXPECT_EQ(failure(copy(from, 6, to, 0, UINT64_MAX)), Failure::kInvalid);
  EXPECT_EQ(failure(copy(from, 0, to, UINT64_MAX, 2)), Failure::kTooLarge);
  EXPECT_EQ(read_local(path("to")), "ab6789");

  EXPECT_EQ(failure(copy(from, 0, from, 2, 3)), Failure::kInvalid);
  EXPECT_EQ(failure(copy(from, 2, from, 0, 3)), Failure::kInvalid);
  must(copy(from, 0, from, 3, 3));
  EXPECT_EQ(read_local(path("from")), "0120126789");
}

TEST_P(Extents, AreCopiedAPartAtATime) {
  const Opened from = open_for(make_file("from"));
  must(change_space(from, {0, 65 * kMebibyte}, Space::kAllocate));
  const uint64_t bytes = must(copy(from, 0, open_for(make_file("to")), 0, 0)).bytes;
  EXPECT_GT(bytes, 0U);
  EXPECT_LE(bytes, 64 * kMebibyte);
  EXPECT_EQ(stat_local(path("to")).st_size, static_cast<off_t>(bytes));
}

TEST_P(Extents, StayHolesInACopy) {
  const Handle source = make_file("from");
  must(write(source, "text", 1024 * kMebibyte));
  must(set(source, {.size_bytes = 2048 * kMebibyte}));
  const Handle target = make_file("to", std::string(kMebibyte, 'x'));
  const Opened from = open_for(source);
  const Opened to = open_for(target);
  for (uint64_t done = 0; done < 2048 * kMebibyte;)
    done += must(copy(from, done, to, done, 0)).bytes;
  EXPECT_EQ(must(attributes(target)).size_bytes, 2048 * kMebibyte);
  EXPECT_LT(used_bytes("to"), kMebibyte);
  EXPECT_EQ(must(read(target, 0, 1)), std::string(1, '\0'));
  EXPECT_EQ(must(read(target, 1024 * kMebibyte, 4)), "text");
}

TEST_P(Extents, AreClonedWhereTheLimitsSaySo) {
  const uint32_t block_bytes = must(info(root, kWithLimits)).limits->clone_block_bytes;
  RecordProperty("clone_block_bytes", static_cast<int>(block_bytes));
  const auto cloned = clone(open_for(make_file("from", "text")), open_for(make_file("to")));
  if (block_bytes != 0 || cloned) {
    EXPECT_EQ(failure(cloned), std::nullopt);
    EXPECT_EQ(read_local(path("to")), "text");
  } else {
    EXPECT_EQ(failure(cloned), Failure::kNotSupported);
  }
}

TEST_P(Extents, ChangeOnlyThroughAnOpenForWritingOnAWritableExport) {
  const Opened from = open_for(make_file("from", "text"));
  const Handle target = make_file("to", "keep");
  const auto expect_refusal = [&](const Opened& to, Failure why) {
    EXPECT_EQ(failure(change_space(to, {0, 9}, Space::kDeallocate)), why);
    EXPECT_EQ(failure(copy(from, 0, to, 0, 0)), why);
    EXPECT_EQ(failure(clone(from, to)), why);
  };
  expect_refusal(open_for(target, DataAccess::kRead), Failure::kAccessDenied);
  expect_refusal({must(resolve(target)), must(open_file(find("from"), DataAccess::kWrite))},
                 Failure::kBadHandle);
  Opened to = open_for(target);
  EXPECT_EQ(failure(copy(open_for(find("from"), DataAccess::kWrite), 0, to, 0, 0)),
            Failure::kAccessDenied);

  struct Refuser final : nfs::state::ChangeWatcher {
    Result<void> before_change(const nfs::state::FileKey&) override { return Failure::kTryLater; }
  } refuser;
  store->change_point().set_watcher(&refuser);
  expect_refusal(to, Failure::kTryLater);
  store->change_point().set_watcher(nullptr);

  policy().read_only = true;
  reload();
  to.file = must(resolve(target));
  expect_refusal(to, Failure::kReadOnly);
  EXPECT_EQ(read_local(path("to")), "keep");
}

TEST_P(Extents, GoFromARemovedFileToAnotherExport) {
  ASSERT_EQ(mkdir((scratch + "/other").c_str(), 0777), 0);
  settings.exports.push_back(
      {.name = "/other", .path = scratch + "/other", .identities = {Squash::kNone}});
  reload();
  const Opened from = open_for(make_file("from", "text"));
  must(remove(root, "from"));
  must(change_space(from, {0, 1}, Space::kDeallocate));
  EXPECT_EQ(must(seek(from, 1, Content::kData)).offset, 1U);
  must(copy(from, 0, open_for(must(create(must(mount("/other")), "to")).handle), 0, 0));
  EXPECT_EQ(read_local(scratch + "/other/to"), std::string("\0ext", 4));
}

TEST_P(Extents, AreLeftToTheClientBetweenTwoFileSystemsExports) {
  struct stat here{};
  struct stat in_memory{};
  ASSERT_EQ(stat(scratch.c_str(), &here) + stat("/dev/shm", &in_memory), 0);
  std::string other = here.st_dev == in_memory.st_dev ? "/var/tmp/XXXXXX" : "/dev/shm/XXXXXX";
  ASSERT_NE(mkdtemp(other.data()), nullptr);
  settings.exports.push_back({.name = "/other", .path = other, .identities = {Squash::kNone}});
  reload();
  const Opened to = open_for(must(create(must(mount("/other")), "to")).handle);
  EXPECT_EQ(failure(copy(open_for(make_file("from", "text")), 0, to, 0, 0)), Failure::kCrossDevice);
  std::filesystem::remove_all(other);
}

// The kernel does not copy between a memory file and another file system.
TEST_P(Extents, OfSparseFilesAreCopiedBetweenFileSystems) {
  constexpr size_t kBytes = 400'000;
  std::mt19937 random(1);
  const auto fill = [&](const io::Fd& fd, size_t bytes, char letter) {
    std::string content(bytes, '\0');
    EXPECT_EQ(ftruncate(fd.get(), static_cast<off_t>(bytes)), 0);
    for (int piece = 0; piece < 4; ++piece) {
      const size_t offset = random() % bytes;
      const size_t size = std::min<size_t>(random() % (bytes / 4), bytes - offset);
      content.replace(offset, size, size, letter++);
      EXPECT_GE(pwrite(fd.get(), &content[offset], size, static_cast<off_t>(offset)), 0);
    }
    return content;
  };
  const auto attributes_of = [](const io::Fd& fd) {
    struct stat status{};
    EXPECT_EQ(fstat(fd.get(), &status), 0);
    return nfs::local::attributes_of(status);
  };
  for (int round = 0; round < 30; ++round) {
    io::Fd from(memfd_create("file", 0));
    io::Fd to(open(path(std::to_string(round)).c_str(), O_RDWR | O_CREAT, 0600));
    if (round % 2 == 0) std::swap(from, to);
    const std::string source = fill(from, kBytes, 'a');
    std::string expected = fill(to, 4 + random() % kBytes, 'A');
    const size_t from_offset = random() % (kBytes / 2);
    const size_t to_offset = random() % (kBytes / 2);
    const size_t bytes = 1 + random() % (kBytes - from_offset);
    for (size_t done = 0; done < bytes;) {
      const Attributes from_now = attributes_of(from);
      const Attributes to_now = attributes_of(to);
      nfs::local::RangeCopier copier({from.get(), from_offset + done, from_now},
                                     {to.get(), to_offset + done, to_now}, bytes - done);
      done += must(copier.copy_some());
    }
    expected.resize(std::max(expected.size(), to_offset + bytes));
    expected.replace(to_offset, bytes, source, from_offset, bytes);
    ASSERT_TRUE(read_local("/proc/self/fd/" + std::to_string(to.get())) == expected) << round;
  }
}

}  // namespace
}  // namespace testing_local
