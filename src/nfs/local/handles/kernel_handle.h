// struct file_handle, with room for its bytes.
#pragma once

#include <fcntl.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace nfs::local {

struct KernelHandle {
  static constexpr int kForComparing = 0x200;  // AT_HANDLE_FID, which overlayfs has from Linux 6.6.

  file_handle* raw() { return reinterpret_cast<file_handle*>(this); }
  // Sets errno on failure.
  bool read(int fd, int flags) {
    int mount_id = 0;
    return ::name_to_handle_at(fd, "", raw(), &mount_id, AT_EMPTY_PATH | flags) == 0;
  }
  // False too if the entry is not on that mount.
  bool read(int directory, const char* name, uint64_t mount) {
    int mount_id = 0;
    return ::name_to_handle_at(directory, name, raw(), &mount_id, 0) == 0 &&
           std::cmp_equal(mount_id, mount);
  }

  unsigned size = MAX_HANDLE_SZ;
  int type = 0;
  std::array<std::byte, MAX_HANDLE_SZ> bytes{};
};

}  // namespace nfs::local
