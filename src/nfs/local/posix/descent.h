// Going down a chain of names of any length, in few system calls.
#pragma once

#include <string>
#include <string_view>

#include "io/fd.h"
#include "nfs/fs/types.h"

namespace nfs::local {

// It follows no symlink. Like open_entry(), it crosses a mount point only in a sandbox.
class Descent {
 public:
  // `top` must stay open.
  explicit Descent(int top) : top_(top) {}

  // `name` is one component, and not "..". False once the descent has failed.
  bool add(std::string_view name);
  // An O_PATH descriptor of the last name. kStale if the names lead nowhere.
  fs::Result<io::Fd> finish();

 private:
  int here() const { return reached_ ? reached_.get() : top_; }
  void follow_path();
  void follow_name_by_name();
  void arrive(io::Fd fd);

  const int top_;
  io::Fd reached_;
  std::string path_;  // From here() on.
  std::optional<fs::Failure> failure_;
};

}  // namespace nfs::local
