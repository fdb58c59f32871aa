#include <dirent.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

#include <set>

#include "tests/lab/exports/fixture.h"

namespace lab {
namespace {

using Names = std::multiset<std::string>;

Names names_in(const std::string& path) {
  Names names;
  DIR* const directory = opendir(path.c_str());
  if (directory == nullptr) return names;
  while (const dirent* entry = readdir(directory)) names.emplace(entry->d_name);
  closedir(directory);
  return names;
}

TEST_P(Exports, ExclusiveCreateHappensOnceAndLeavesTrueTimes) {
  const time_t before = time(nullptr) - 1;
  EXPECT_TRUE(open_file("file", O_WRONLY | O_CREAT | O_EXCL, 0640));
  EXPECT_EQ(error_of(open_file("file", O_WRONLY | O_CREAT | O_EXCL).get()), EEXIST);
  const struct stat status = status_of(on_disk("file"));
  EXPECT_EQ(status.st_mode, S_IFREG | 0640U);
  for (const time_t stamp : {status.st_atime, status.st_mtime}) {
    EXPECT_GE(stamp, before);
    EXPECT_LE(stamp, time(nullptr));
  }
}

TEST_P(Exports, TimesKeepTheirNanoseconds) {
  const timespec times[] = {{1'000'000'000, 1}, {4'000'000'000, 999'999'999}};
  ASSERT_EQ(put("file", "data"), 0);
  ASSERT_EQ(symlink("nowhere", "link"), 0);
  for (const char* name : {"file", "link"}) {
    ASSERT_EQ(utimensat(AT_FDCWD, name, times, AT_SYMLINK_NOFOLLOW), 0);
    for (const struct stat& status : {status_of(name), status_of(on_disk(name))}) {
      EXPECT_EQ(status.st_atim.tv_sec, times[0].tv_sec);
      EXPECT_EQ(status.st_atim.tv_nsec, times[0].tv_nsec);
      EXPECT_EQ(status.st_mtim.tv_sec, times[1].tv_sec);
      EXPECT_EQ(status.st_mtim.tv_nsec, times[1].tv_nsec);
    }
  }
}

TEST_P(Exports, HardLinksShareOneFile) {
  ASSERT_EQ(put("first", "data"), 0);
  ASSERT_EQ(link("first", "second"), 0);
  EXPECT_EQ(status_of("first").st_nlink, 2U);
  EXPECT_EQ(status_of("second").st_ino, status_of(on_disk("first")).st_ino);
  ASSERT_EQ(unlink("first"), 0);
  EXPECT_EQ(status_of("second").st_nlink, 1U);
  EXPECT_EQ(get("second"), "data");
}

TEST_P(Exports, SpecialFilesKeepTheirTypesAndNumbers) {
  for (const mode_t type : {S_IFIFO, S_IFSOCK, S_IFCHR, S_IFBLK}) {
    const std::string name = std::to_string(type);
    const dev_t device = type == S_IFCHR || type == S_IFBLK ? makedev(4000, 70000) : 0;
    ASSERT_EQ(error_of(mknod(name.c_str(), type | 0640, device)), 0);
    for (const struct stat& status : {status_of(name), status_of(on_disk(name))}) {
      EXPECT_EQ(status.st_mode, type | 0640);
      EXPECT_EQ(status.st_rdev, device);
    }
  }
}

TEST_P(Exports, SymlinksKeepAnyTarget) {
  for (const size_t length : {1, 2, 3, 4, 900, 1025, 4095}) {
    const std::string name = std::to_string(length);
    const std::string target(length, 't');
    ASSERT_EQ(error_of(symlink(target.c_str(), name.c_str())), 0);
    // The client remembers the target of a link that it made, but not of this one.
    const std::string other = name + "-on-disk";
    ASSERT_EQ(symlink(target.c_str(), on_disk(other).c_str()), 0);
    for (const std::string& path : {on_disk(name), other}) {
      char got[4096];
      const ssize_t bytes = readlink(path.c_str(), got, sizeof got);
      ASSERT_EQ(error_of(bytes), 0) << path;
      EXPECT_EQ(std::string(got, bytes), target);
    }
  }
}

TEST_P(Exports, ASparseFileGrowsPastFourGibibytes) {
  constexpr off_t kFar = (off_t{4} << 30) - 2;
  const io::Fd file = open_file("file", O_RDWR | O_CREAT | O_DIRECT);
  ASSERT_EQ(pwrite(file.get(), "across", 6, kFar), 6);
  ASSERT_EQ(pwrite(file.get(), "end", 3, 2 * kFar), 3);
  EXPECT_EQ(reread(file, kFar).substr(0, 7), std::string("across\0", 7));
  EXPECT_EQ(reread(file, 2 * kFar), "end");
  EXPECT_EQ(reread(file, 0), std::string(256, '\0'));
  ASSERT_EQ(ftruncate(file.get(), kFar + 4), 0);
  EXPECT_EQ(reread(file, kFar), "acro");
  EXPECT_EQ(status_of(on_disk("file")).st_size, kFar + 4);
  EXPECT_LT(status_of("file").st_blocks, 100);
}

TEST_P(Exports, NamesAreAnyBytes) {
  Names names = {".", ".."};
  EXPECT_EQ(names_in("."), names);
  const std::string odd_names[] = {std::string(255, 'n'), "\xff\xfe\x80", "line\nbreak", " ", "...",
                                   "back\\slash"};
  for (const std::string& name : odd_names) {
    ASSERT_EQ(put(name, name), 0);
    EXPECT_EQ(get(on_disk(name)), name);
    names.insert(name);
  }
  EXPECT_EQ(names_in("."), names);
  EXPECT_EQ(put(std::string(256, 'n'), ""), ENAMETOOLONG);
}

TEST_P(Exports, AListingOfManyRepliesHasEachNameOnce) {
  ASSERT_EQ(put(on_disk("file"), ""), 0);
  for (int number = 0; number < 1000; ++number) {
    const std::string name = std::to_string(number) + std::string(number % 200, 'n');
    ASSERT_EQ(link(on_disk("file").c_str(), on_disk(name).c_str()), 0);
  }
  EXPECT_TRUE(names_in(".") == names_in(on_disk(".")));
}

TEST_P(Exports, ADeletedFilesSpaceIsFreed) {
  constexpr size_t kFileBytes = 4 * kMiB;
  const auto free_bytes = [] {
    struct statvfs usage{};
    EXPECT_EQ(statvfs(".", &usage), 0);
    return usage.f_bfree * usage.f_frsize;
  };
  const size_t before = free_bytes();
  for (const std::string& removed : {std::string("file"), on_disk("file")}) {
    ASSERT_EQ(put("file", std::string(kFileBytes, 'x')), 0);
    EXPECT_LT(free_bytes(), before - kFileBytes / 2);
    ASSERT_EQ(unlink(removed.c_str()), 0);
    EXPECT_TRUE(eventually([&] { return free_bytes() > before - kFileBytes / 2; })) << removed;
  }
}

}  // namespace
}  // namespace lab
