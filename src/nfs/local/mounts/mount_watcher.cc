#include "nfs/local/mounts/mount_watcher.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>

#include "io/background_thread.h"
#include "io/time.h"
#include "io/wakeup.h"
#include "nfs/local/mounts/mount_tree.h"

namespace nfs::local {
namespace {

using Milliseconds = std::chrono::milliseconds;

constexpr Milliseconds kFirstRetryDelay(1000);
constexpr Milliseconds kLongestRetryDelay(10'000);
constexpr Milliseconds kShortestRest(20);
constexpr Milliseconds kLongestRest(500);
constexpr int kRestPerWork = 4;

io::Fd make_event() { return io::Fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)); }

}  // namespace

RefreshRequests::RefreshRequests() : event_(make_event()) {}

void RefreshRequests::ask() {
  if (is_watched_ && !is_asked_.exchange(true)) ::eventfd_write(event_.get(), 1);
}

io::Task<bool> RefreshRequests::ask_and_wait() {
  if (!is_watched_) co_return true;
  const uint64_t earlier = begun_;
  ask();
  for (Milliseconds pause(1); ended_ <= earlier && pause < 2 * kLongestRest; pause *= 2) {
    co_await io::sleep_for(pause);
  }
  co_return ended_ > earlier;
}

io::Result<std::unique_ptr<MountWatcher>> MountWatcher::start(RefreshRequests& requests,
                                                              Refresh refresh) {
  io::Fd mounts(::open(kMountInfoPath, O_RDONLY | O_CLOEXEC));
  if (!mounts) return io::system_error(std::string("cannot watch ") + kMountInfoPath);
  io::Fd stop = make_event();
  if (!stop || !requests.event_) {
    return io::Error::fixed(EMFILE, "cannot watch the mount table: raise the descriptor limit");
  }
  return std::unique_ptr<MountWatcher>(
      new MountWatcher(requests, std::move(refresh), std::move(mounts), std::move(stop)));
}

MountWatcher::MountWatcher(RefreshRequests& requests, Refresh refresh, io::Fd mounts, io::Fd stop)
    : requests_(requests),
      refresh_(std::move(refresh)),
      mounts_(std::move(mounts)),
      stop_(std::move(stop)) {
  thread_ = io::start_background_thread("mounts", [this] { keep_watching(); });
  requests_.is_watched_ = true;
}

MountWatcher::~MountWatcher() {
  requests_.is_watched_ = false;
  ::eventfd_write(stop_.get(), 1);
  thread_.join();
}

void MountWatcher::keep_watching() {
  for (Milliseconds delay = kFirstRetryDelay;;) {
    const Retry retry = refresh_and_rest();
    // The kernel reports a change once, to the first poll after it.
    std::array watched{pollfd{stop_.get(), POLLIN}, pollfd{requests_.event_.get(), POLLIN},
                       pollfd{mounts_.get(), POLLPRI}};
    const int timeout_ms = retry == Retry::kYes ? static_cast<int>(delay.count()) : -1;
    const bool timed_out = ::poll(watched.data(), watched.size(), timeout_ms) == 0;
    if (watched.front().revents != 0) return;
    delay = timed_out ? std::min(2 * delay, kLongestRetryDelay) : kFirstRetryDelay;
  }
}

// The rest keeps a storm of mounts, or of clients that ask, from taking a core.
Retry MountWatcher::refresh_and_rest() {
  // In this order, so that a request is either served by this refresh or wakes the next.
  eventfd_t unused = 0;
  ::eventfd_read(requests_.event_.get(), &unused);
  requests_.is_asked_ = false;
  ++requests_.begun_;
  const io::Clock::time_point start = io::Clock::now();
  const Retry retry = refresh_();
  ++requests_.ended_;

  const auto work = std::chrono::duration_cast<Milliseconds>(io::Clock::now() - start);
  const Milliseconds rest = std::clamp(kRestPerWork * work, kShortestRest, kLongestRest);
  pollfd stop{stop_.get(), POLLIN};
  ::poll(&stop, 1, static_cast<int>(rest.count()));
  return retry;
}

}  // namespace nfs::local
