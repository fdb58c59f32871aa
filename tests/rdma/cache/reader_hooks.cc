// The linker sends the library's calls of poll and read here (--wrap).
#include "tests/rdma/cache/reader_hooks.h"

#include <poll.h>
#include <sys/prctl.h>

#include <array>
#include <mutex>
#include <string_view>

namespace rdmapool::testing {
namespace {

std::mutex reader_hook_mutex;
ReaderHook* reader_hook = nullptr;

bool is_reader_thread() {
  std::array<char, 16> name{};
  prctl(PR_GET_NAME, name.data());
  return std::string_view(name.data()) == "rdmapool-unmap";
}

}  // namespace

void set_reader_hook(ReaderHook* hook) {
  const std::lock_guard lock(reader_hook_mutex);
  reader_hook = hook;
}

extern "C" {

int __real_poll(pollfd* sources, nfds_t count, int timeout);
ssize_t __real_read(int fd, void* into, size_t bytes);

// The reader's first source is the userfaultfd.
int __wrap_poll(pollfd* sources, nfds_t count, int timeout) {
  const int ready = __real_poll(sources, count, timeout);
  if (ready > 0 && (sources[0].revents & POLLIN) != 0 && is_reader_thread()) {
    const std::lock_guard lock(reader_hook_mutex);
    if (reader_hook != nullptr) reader_hook->before_read();
  }
  return ready;
}

ssize_t __wrap_read(int fd, void* into, size_t bytes) {
  if (!is_reader_thread()) return __real_read(fd, into, bytes);
  // Held from before the read, so that a hook sees no event that is older than itself.
  const std::lock_guard lock(reader_hook_mutex);
  const ssize_t got = __real_read(fd, into, bytes);
  return reader_hook == nullptr || reader_hook->before_record() ? got : 0;
}

}  // extern "C"

}  // namespace rdmapool::testing
