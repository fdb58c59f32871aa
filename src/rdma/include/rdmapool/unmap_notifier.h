// Reports when the pages behind a range of addresses are released or replaced.
#pragma once

#include <rdmapool/result.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace rdmapool {

// A watch fires when any page that its range touches is unmapped, moved, mapped over or discarded.
// Its cookie is then delivered once, and the watch is over. Watches may overlap and share pages.
// Page faults are not affected. docs/library/registration-cache.md lists what the kernel does not
// report.
//
// Threads: any. All notifiers and caches in a process share one private thread.
// Fork: in a child, an inherited notifier has no watches and accepts none. Create a new one.
class UnmapNotifier {
 public:
  static constexpr size_t kDefaultMaxWatches = 16384;

  // Fails where the system forbids or lacks userfaultfd.
  static Result<std::unique_ptr<UnmapNotifier>> create(size_t max_watches = kDefaultMaxWatches);

  UnmapNotifier(const UnmapNotifier&) = delete;
  UnmapNotifier& operator=(const UnmapNotifier&) = delete;
  ~UnmapNotifier();

  // EINVAL   the range is null or empty, or wraps
  // EEXIST   the cookie is in use, by a watch or an unread event
  // ENOSPC   `max_watches` cookies are in use
  // ENOTSUP  some page is not mapped, private and anonymous
  // EBUSY    another userfaultfd has the pages
  // ENOMEM   the process is out of memory or mappings
  // EAGAIN   other threads kept releasing watched memory for seconds on end
  // ECHILD   this is a forked child
  Result<void> watch(const void* address, size_t bytes, uint64_t cookie);

  // Also drops the watch's unread event. ENOENT: the cookie is not in use.
  Result<void> unwatch(uint64_t cookie);

  // Fills `cookies` with those of fired watches, oldest first, and returns how many. Does not wait
  // for events. A watch is seen here once the call that released its pages has returned.
  size_t read(std::span<uint64_t> cookies);

  // Readable while read() has something. Only poll it; it stays the notifier's.
  int fd() const noexcept;

 private:
  struct State;

  explicit UnmapNotifier(std::unique_ptr<State> state) noexcept;

  std::unique_ptr<State> state_;
};

}  // namespace rdmapool
