// Mounts that no other process sees.
#pragma once

#include <sched.h>
#include <sys/mount.h>

#include <filesystem>
#include <stdexcept>
#include <vector>

#include "io/result.h"

namespace testing_nested {

// Make it before the threads that are to see its mounts.
class PrivateMounts {
 public:
  static constexpr const char* kRequirement = "mounting takes CAP_SYS_ADMIN";

  PrivateMounts()
      : is_possible_(unshare(CLONE_NEWNS) == 0 &&
                     mount("", "/", "", MS_REC | MS_PRIVATE, nullptr) == 0) {}

  explicit operator bool() const { return is_possible_; }

  void add_tmpfs(const std::string& path) {
    std::filesystem::create_directories(path);
    add("none", path, "tmpfs", 0);
  }
  void add(const std::string& source, const std::string& path, const char* type,
           unsigned long flags, const std::string& options = "") {
    if (mount(source.c_str(), path.c_str(), type, flags, options.c_str()) != 0) {
      throw std::runtime_error(io::system_error("cannot mount on " + path).message());
    }
    paths_.push_back(path);
  }
  void bind(const std::string& source, const std::string& path) { add(source, path, "", MS_BIND); }

  // As umount -l does.
  static void detach(const std::string& path) {
    if (umount2(path.c_str(), MNT_DETACH) != 0) {
      throw std::runtime_error(io::system_error("cannot detach " + path).message());
    }
  }
  void detach_all() {
    for (; !paths_.empty(); paths_.pop_back()) umount2(paths_.back().c_str(), MNT_DETACH);
  }

 private:
  const bool is_possible_;
  std::vector<std::string> paths_;
};

}  // namespace testing_nested
