#include "tests/nfs/local/sandbox.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

extern "C" int name_to_handle_at(int directory, const char* path, file_handle* handle,
                                 int* mount_id, int flags) noexcept {
  if (testing_local::kernel_handles != testing_local::KernelHandles::kUnused) {
    return static_cast<int>(
        syscall(SYS_name_to_handle_at, directory, path, handle, mount_id, flags));
  }
  errno = EPERM;
  return -1;
}

extern "C" int open_by_handle_at(int mount, file_handle* handle, int flags) {
  if (testing_local::kernel_handles == testing_local::KernelHandles::kFull) {
    return static_cast<int>(syscall(SYS_open_by_handle_at, mount, handle, flags));
  }
  errno = EPERM;
  return -1;
}
