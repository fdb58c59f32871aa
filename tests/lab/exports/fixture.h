// Each case runs on our mounts and on the kernel server's, with the same expectations.
// scenarios/exports.sh serves /srv/disk/SERVER/EXPORT and mounts it at /mnt/SERVER/EXPORT.
#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include "io/fd.h"
#include "tests/lab/programs/support.h"

namespace lab {

inline constexpr gid_t kTeam = 2000;
inline const User kAlice{1001, 1001, {kTeam}};
inline const User kBob{1002, 1002};

// 0, or errno if `result` is negative.
inline int error_of(long result) { return result < 0 ? errno : 0; }

inline io::Fd open_file(const std::string& path, int flags, mode_t mode = 0644) {
  return io::Fd(open(path.c_str(), flags, mode));
}

inline int put(const std::string& path, std::string_view contents, mode_t mode = 0644) {
  io::Fd file = open_file(path, O_WRONLY | O_CREAT, mode);
  if (!file || write(file.get(), contents.data(), contents.size()) < 0) return errno;
  return error_of(close(file.release()));
}

// The contents, or the error's name. `file` is open with O_DIRECT, so this is the server's word.
inline std::string reread(const io::Fd& file, off_t offset = 0) {
  char block[256];
  const ssize_t bytes = pread(file.get(), block, sizeof block, offset);
  return bytes < 0 ? strerrorname_np(errno) : std::string(block, bytes);
}

inline std::string get(const std::string& path) {
  const io::Fd file = open_file(path, O_RDONLY);
  return file ? read_to_end(file.get()) : strerrorname_np(errno);
}

inline struct stat status_of(const std::string& path) {
  struct stat status{};
  EXPECT_EQ(error_of(lstat(path.c_str(), &status)), 0) << path;
  return status;
}

inline mode_t mode_of(const std::string& path) { return status_of(path).st_mode & 07777; }

inline std::string owner_of(const std::string& path) {
  const struct stat status = status_of(path);
  return std::to_string(status.st_uid) + ":" + std::to_string(status.st_gid);
}

// A shell command's output, and its status unless that is 0.
inline std::string run(const std::string& command) {
  FILE* const pipe = popen(command.c_str(), "r");
  const std::string output = read_to_end(fileno(pipe));
  const int status = pclose(pipe);
  return status == 0 ? output : output + "status " + std::to_string(status);
}

template <class Condition>
bool eventually(Condition condition) {
  for (int tenths = 0; tenths < 300; ++tenths) {
    if (condition()) return true;
    usleep(100'000);
  }
  return false;
}

// Starts in a new folder of the export "open", which squashes nobody.
class Exports : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    umask(0);
    const std::string name = testing::UnitTest::GetInstance()->current_test_info()->name();
    folder_ = name.substr(0, name.find('/'));
    enter("open");
  }

  void enter(const std::string& export_name) {
    const std::string below = std::string(GetParam()) + "/" + export_name + "/" + folder_;
    disk_ = "/srv/disk/" + below;
    ASSERT_EQ(error_of(mkdir(disk_.c_str(), 0777)), 0);
    ASSERT_EQ(error_of(chdir(("/mnt/" + below).c_str())), 0);
  }

  static bool is_ours() { return std::string_view(GetParam()) == "ours"; }

  // A name in the current folder, as the server's own programs reach it.
  std::string on_disk(const std::string& name) const { return disk_ + "/" + name; }

 private:
  std::string folder_;
  std::string disk_;
};

}  // namespace lab
