#include "rdma/registration_cache/recent_discards.h"

#include <dirent.h>
#include <fcntl.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string_view>

#include "rdma/registration_cache/descriptor.h"

namespace rdmapool::cache {
namespace {

// Inside madvise a thread runs (R) or waits uninterruptibly (D).
bool thread_sleeps(int tasks_fd, long thread) {
  std::array<char, 128> text;
  std::snprintf(text.data(), text.size(), "%ld/stat", thread);
  const Descriptor stat(openat(tasks_fd, text.data(), O_RDONLY | O_CLOEXEC));
  const ssize_t bytes = stat ? read(stat.get(), text.data(), text.size()) : -1;
  if (bytes < 0) return errno == ENOENT || errno == ESRCH;  // It has exited.

  // "id (name) state ...", where the name may hold any character.
  const std::string_view line(text.data(), bytes);
  const size_t name_end = line.rfind(") ");
  if (name_end == std::string_view::npos || name_end + 2 >= line.size()) return false;
  return std::string_view("STtZX").find(line[name_end + 2]) != std::string_view::npos;
}

}  // namespace

void RecentDiscards::add(AddressRange pages, Clock::time_point now) noexcept {
  const Discard& oldest = ring_[count_ % kCapacity];
  if (in_doubt(oldest, now)) {
    // The next oldest is in doubt for at least as long, so it can stand for both.
    Discard& next = ring_[(count_ + 1) % kCapacity];
    next.pages = next.pages.hull(oldest.pages);
  }
  ring_[count_ % kCapacity] = {pages, now, count_ + 1};
  ++count_;
}

bool RecentDiscards::overlaps(AddressRange pages, Clock::time_point now) const noexcept {
  return std::any_of(ring_.begin(), ring_.end(), [&](const Discard& discard) {
    return in_doubt(discard, now) && discard.pages.overlaps(pages);
  });
}

bool other_threads_sleep(pid_t ignored) noexcept {
  const auto close_folder = [](DIR* folder) { closedir(folder); };
  const std::unique_ptr<DIR, decltype(close_folder)> tasks(opendir("/proc/self/task"));
  if (!tasks) return false;
  const pid_t self = gettid();
  while (const dirent* task = readdir(tasks.get())) {
    const long thread = std::strtol(task->d_name, nullptr, 10);
    if (thread == 0 || thread == self || thread == ignored) continue;
    if (!thread_sleeps(dirfd(tasks.get()), thread)) return false;
  }
  return true;
}

}  // namespace rdmapool::cache
