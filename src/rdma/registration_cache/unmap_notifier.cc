#include <rdmapool/unmap_notifier.h>
#include <sys/eventfd.h>

#include <cerrno>
#include <mutex>
#include <new>
#include <thread>
#include <unordered_map>

#include "rdma/registration_cache/unmap_monitor.h"
#include "rdma/verbs/fork_witness.h"

namespace rdmapool {
namespace {

constexpr std::chrono::seconds kWatchPatience{5};
constexpr std::chrono::milliseconds kWatchPause{1};

Error notifier_out_of_memory() { return Error::fixed(ENOMEM, "out of memory for the notifier"); }

Error notifier_inherited() {
  return Error::fixed(ECHILD, "this notifier belongs to the parent process; create a new one");
}

}  // namespace

struct UnmapNotifier::State {
  Result<void> try_watch(cache::AddressRange range, uint64_t cookie) try {
    const std::lock_guard lock(mutex);
    if (watches.contains(cookie)) {
      return Error::fixed(EEXIST, "the cookie is in use; unwatch it or read its event first");
    }
    if (watches.size() >= max_watches) {
      return Error::fixed(ENOSPC, "too many watches; end some, or raise max_watches");
    }
    cache::Watch& watch = watches[cookie];
    watch.cookie = cookie;
    auto armed = monitor->watch(watch, range, mailbox);
    if (!armed) watches.erase(cookie);
    return armed;
  } catch (const std::bad_alloc&) {
    return notifier_out_of_memory();
  }

  detail::ForkWitness origin;
  cache::UnmapMonitor::Share monitor;
  cache::Descriptor event_fd;
  cache::Mailbox mailbox;
  size_t max_watches = 0;

  std::mutex mutex;  // The reader never takes it, so its holder may allocate.
  std::unordered_map<uint64_t, cache::Watch> watches;
};

Result<std::unique_ptr<UnmapNotifier>> UnmapNotifier::create(size_t max_watches) try {
  auto monitor = cache::UnmapMonitor::join();
  if (!monitor) return monitor.error();

  auto state = std::make_unique<State>();
  state->monitor = std::move(*monitor);
  state->max_watches = max_watches;
  state->event_fd = cache::Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!state->event_fd) return Error::fixed(errno, "cannot create an eventfd; raise RLIMIT_NOFILE");
  state->mailbox.event_fd = state->event_fd.get();
  return std::unique_ptr<UnmapNotifier>(new UnmapNotifier(std::move(state)));
} catch (const std::bad_alloc&) {
  return notifier_out_of_memory();
}

UnmapNotifier::UnmapNotifier(std::unique_ptr<State> state) noexcept : state_(std::move(state)) {}

UnmapNotifier::~UnmapNotifier() {
  if (state_->origin.forked()) {
    state_.release()->event_fd.close();  // The rest may have been copied in mid-change.
    return;
  }
  for (auto& [cookie, watch] : state_->watches) state_->monitor->unwatch(watch);
}

Result<void> UnmapNotifier::watch(const void* address, size_t bytes, uint64_t cookie) {
  if (state_->origin.forked()) return notifier_inherited();
  const auto range = cache::AddressRange::of(address, bytes);
  if (!range) return Error::fixed(EINVAL, "the range to watch is null or empty, or wraps around");

  const auto deadline = std::chrono::steady_clock::now() + kWatchPatience;
  for (;;) {
    auto armed = state_->try_watch(*range, cookie);
    if (armed || armed.error().code() != EAGAIN) return armed;
    if (std::chrono::steady_clock::now() >= deadline) return armed;
    std::this_thread::sleep_for(kWatchPause);
  }
}

Result<void> UnmapNotifier::unwatch(uint64_t cookie) {
  if (state_->origin.forked()) return notifier_inherited();
  const std::lock_guard lock(state_->mutex);
  const auto found = state_->watches.find(cookie);
  if (found == state_->watches.end()) {
    return Error::fixed(ENOENT, "no watch has this cookie; reading its event already ends a watch");
  }
  state_->monitor->unwatch(found->second);
  state_->watches.erase(found);
  return {};
}

size_t UnmapNotifier::read(std::span<uint64_t> cookies) {
  if (state_->origin.forked()) return 0;
  const std::lock_guard lock(state_->mutex);
  size_t count = 0;
  for (uint64_t& cookie : cookies) {
    const cache::Watch* fired = state_->monitor->take_fired(state_->mailbox);
    if (fired == nullptr) break;
    cookie = fired->cookie;
    state_->watches.erase(cookie);
    ++count;
  }
  return count;
}

int UnmapNotifier::fd() const noexcept { return state_->event_fd.get(); }

}  // namespace rdmapool
