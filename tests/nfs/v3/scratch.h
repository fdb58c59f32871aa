// A folder that lasts as long as a test.
#pragma once

#include <fcntl.h>
#include <ftw.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include "io/fd.h"

namespace testing_nfs {

class Scratch {
 public:
  Scratch() {
    if (mkdtemp(root_.data()) == nullptr) throw std::runtime_error("cannot make " + root_);
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() {
    constexpr int kOpenFolders = 16;
    const auto remove_one = [](const char* path, const struct stat*, int, FTW*) {
      return remove(path);
    };
    nftw(root_.c_str(), remove_one, kOpenFolders, FTW_DEPTH | FTW_PHYS);
  }

  std::string path(const std::string& name) const { return root_ + "/" + name; }

  std::string make_folder(const std::string& name) const {
    EXPECT_EQ(mkdir(path(name).c_str(), 0755), 0) << name;
    return path(name);
  }

  void put(const std::string& name, std::string_view contents) const {
    const io::Fd file(open(path(name).c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0644));
    EXPECT_EQ(write(file.get(), contents.data(), contents.size()), std::ssize(contents)) << name;
  }

  std::string get(const std::string& name) const {
    const io::Fd file(open(path(name).c_str(), O_RDONLY));
    std::string contents(status_of(name).st_size, '\0');
    EXPECT_EQ(read(file.get(), contents.data(), contents.size()), std::ssize(contents)) << name;
    return contents;
  }

  bool has(const std::string& name) const {
    return faccessat(AT_FDCWD, path(name).c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0;
  }

  struct stat status_of(const std::string& name) const {
    struct stat status{};
    EXPECT_EQ(lstat(path(name).c_str(), &status), 0) << name;
    return status;
  }

 private:
  std::string root_ = testing::TempDir() + "nfs-test-XXXXXX";
};

}  // namespace testing_nfs
