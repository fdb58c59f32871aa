// The descriptors through which a regular file's data is read and written.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "io/fd.h"
#include "nfs/fs/types.h"

namespace nfs::local {

// They are the server's and give nobody any right: each call checks its own caller. Once open,
// they last as long as this does. Thread-safe.
class DataDescriptors {
 public:
  // `path_fd` is the file, and `attribute_mutex` is held while its attributes are set.
  DataDescriptors(int path_fd, const std::shared_ptr<std::recursive_mutex>& attribute_mutex)
      : path_fd_(path_fd), attribute_mutex_(attribute_mutex) {}
  ~DataDescriptors();

  // -1 until they are opened.
  int reader() const { return reader_.load(); }
  int writer() const { return writer_.load(); }
  bool are_open(fs::DataAccess access) const {
    return (!includes(access, fs::DataAccess::kRead) || reader() >= 0) &&
           (!includes(access, fs::DataAccess::kWrite) || writer() >= 0);
  }

  // Call these two as the server. They may block, but open() does not if they are_open().
  fs::Result<void> open(fs::DataAccess access);
  fs::Result<io::Fd> open_description(int flags);  // One that is not kept here.
  void adopt_writer(io::Fd fd) { adopt(writer_, std::move(fd)); }

  // Since this was last asked. A descriptor for writing keeps the file from being executed, so
  // reads must not keep it open.
  bool has_idle_writer() { return !writer_used_.exchange(false) && writer() >= 0; }

 private:
  static void adopt(std::atomic<int>& slot, io::Fd fd);
  fs::Result<io::Fd> open_despite_mode(int flags);

  const int path_fd_;
  const std::shared_ptr<std::recursive_mutex>& attribute_mutex_;
  std::atomic<int> reader_ = -1;
  std::atomic<int> writer_ = -1;
  std::atomic<bool> writer_used_ = true;
};

}  // namespace nfs::local
