#include "rdma/registration_cache/unmap_monitor.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <cerrno>
#include <csignal>
#include <thread>

namespace rdmapool::cache {
namespace {

// About what it costs to register a large buffer, which is what giving up leads to.
constexpr std::chrono::milliseconds kSettlePatience{2};
constexpr std::chrono::microseconds kSettlePause{20};

Error still_changing() {
  return Error::fixed(EAGAIN, "other threads are still releasing memory; try again");
}

// Repeats `attempt` until it returns true, or patience runs out.
template <class Attempt>
bool retry_briefly(const Attempt& attempt) {
  const auto deadline = std::chrono::steady_clock::now() + kSettlePatience;
  while (!attempt()) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(kSettlePause);
  }
  return true;
}

}  // namespace

struct UnmapMonitor::Registry {
  // A child that kept the userfaultfd open would keep the parent's pages enrolled after the
  // parent's reader has gone, and the parent's next munmap would wait for ever.
  static void disown_in_child() {
    if (monitor != nullptr) {
      monitor->kernel_.close();
      monitor->stop_fd_.close();
      monitor = nullptr;
    }
    shares = 0;
    mutex.unlock();
  }

  static inline std::mutex mutex;
  static inline UnmapMonitor* monitor = nullptr;
  static inline size_t shares = 0;
  static inline const int fork_handlers_error =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { disown_in_child(); });
};

Result<UnmapMonitor::Share> UnmapMonitor::join() {
  if (Registry::fork_handlers_error != 0) {
    return Error::fixed(Registry::fork_handlers_error, "no memory to install a fork handler");
  }
  const std::lock_guard lock(Registry::mutex);
  if (Registry::monitor == nullptr) {
    std::unique_ptr<UnmapMonitor> monitor(new UnmapMonitor);
    if (auto started = monitor->start(); !started) return started.error();
    Registry::monitor = monitor.release();
  }
  ++Registry::shares;
  return Share(Registry::monitor);
}

void UnmapMonitor::Leave::operator()(UnmapMonitor* monitor) const noexcept {
  const std::lock_guard lock(Registry::mutex);
  if (--Registry::shares != 0) return;
  monitor->stop();
  delete monitor;
  Registry::monitor = nullptr;
}

Result<void> UnmapMonitor::start() {
  if (auto opened = kernel_.open(); !opened) return opened;
  stop_fd_ = Descriptor(eventfd(0, EFD_CLOEXEC));
  if (!stop_fd_) return Error::fixed(errno, "cannot create an eventfd; raise RLIMIT_NOFILE");

  // The program's signal handlers, which might allocate, must not run on the reader.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const auto run = [](void* self) -> void* {
    static_cast<UnmapMonitor*>(self)->run_reader();
    return nullptr;
  };
  const int error = pthread_create(&reader_, nullptr, run, this);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (error != 0) return Error::fixed(error, kNoThread);

  // Starting a thread may allocate, so it must be over before anything is watched.
  reader_started_.acquire();
  return {};
}

void UnmapMonitor::stop() noexcept {
  stopping_ = true;
  eventfd_write(stop_fd_.get(), 1);
  pthread_join(reader_, nullptr);
}

void UnmapMonitor::run_reader() noexcept {
  pthread_setname_np(pthread_self(), "rdmapool-unmap");
  reader_id_ = gettid();
  reader_started_.release();

  std::array<pollfd, 2> sources{{{kernel_.fd(), POLLIN}, {stop_fd_.get(), POLLIN}}};
  const pollfd& events = sources.front();
  while (!stopping_) {
    if (poll(sources.data(), sources.size(), -1) <= 0) continue;
    if ((events.revents & POLLNVAL) != 0) return;  // Closed by the program; quiet() now fails.
    if ((events.revents & POLLIN) != 0) read_events();
  }
  // Ending a thread may allocate too, so first wake whoever waits for an event to be read.
  kernel_.close();
}

void UnmapMonitor::read_events() noexcept {
  // The read lets munmap return. Its caller must then find the count raised, and wait at the lock.
  const std::lock_guard lock(mutex_);
  ++reads_;
  std::array<KernelEvent, Userfault::kEventsPerRead> events;
  const size_t count = kernel_.read(events);
  for (const KernelEvent& event : std::span(events).first(count)) record(event);
}

void UnmapMonitor::record(const KernelEvent& event) noexcept {
  while (Watch* watch = armed_.find_overlapping(event.pages)) {
    armed_.erase(*watch);
    watch->state = Watch::State::kFired;
    Mailbox& mailbox = *watch->mailbox;
    if (mailbox.fired.empty() && mailbox.event_fd >= 0) eventfd_write(mailbox.event_fd, 1);
    mailbox.fired.push(*watch);
  }
  if (event.kind == KernelEvent::Kind::kMoved) retire(event.moved_to);
  if (event.kind == KernelEvent::Kind::kDiscarding) {
    discards_.add(event.pages, RecentDiscards::Clock::now());
  }
}

bool UnmapMonitor::wait_until_quiet() const noexcept {
  return retry_briefly([this] { return kernel_.quiet(); });
}

Result<void> UnmapMonitor::watch(Watch& watch, AddressRange range, Mailbox& mailbox) noexcept {
  // An event about what used to be at this address must not fire the new watch.
  if (!settle()) return still_changing();

  const AddressRange pages = range.whole_pages();
  if (auto finished = check_no_discard_runs(pages); !finished) return finished;

  std::unique_lock lock(mutex_);
  if (discards_.overlaps(pages, RecentDiscards::Clock::now())) return still_changing();
  const auto page_size = kernel_.enrol(pages);
  if (!page_size) return page_size.error();
  watch.range = pages;
  watch.mailbox = &mailbox;
  watch.state = Watch::State::kArmed;
  armed_.insert(watch);
  lock.unlock();

  auto checked = check_backing(pages, *page_size);
  if (checked) return {};
  if (checked.error().code() == EAGAIN) {
    unwatch(watch);
  } else {
    abandon(watch);
  }
  return checked;
}

Result<void> UnmapMonitor::check_backing(AddressRange pages,
                                         Userfault::PageSize page_size) const noexcept {
  if (page_size != Userfault::PageSize::kOrdinary) return Error::fixed(ENOTSUP, kNotWatchable);
  using Backing = Userfault::Backing;
  Backing backing = Backing::kUnknownYet;
  const bool answered = retry_briefly([&] {
    backing = kernel_.backing_of_all(pages);
    return backing != Backing::kUnknownYet;
  });
  if (!answered) return still_changing();
  if (backing == Backing::kPrivateAnonymous) return {};
  return Error::fixed(ENOTSUP, kNotWatchable);
}

Result<void> UnmapMonitor::check_no_discard_runs(AddressRange pages) noexcept {
  std::unique_lock lock(mutex_);
  if (!discards_.overlaps(pages, RecentDiscards::Clock::now())) return {};
  const uint64_t reported = discards_.count();
  lock.unlock();
  if (!other_threads_sleep(reader_id_)) return still_changing();
  lock.lock();
  discards_.finish(reported);
  return {};
}

// For pages of the wrong kind, which sweep() would not recognise.
void UnmapMonitor::abandon(Watch& watch) noexcept {
  const std::lock_guard lock(mutex_);
  detach(watch);
  if (armed_.find_overlapping(watch.range) == nullptr) kernel_.withdraw(watch.range);
}

void UnmapMonitor::unwatch(Watch& watch) noexcept {
  const std::lock_guard lock(mutex_);
  if (watch.state == Watch::State::kUnused) return;
  detach(watch);
  retire(watch.range);
  sweep();
}

Watch* UnmapMonitor::take_fired(Mailbox& mailbox) noexcept {
  const std::lock_guard lock(mutex_);
  Watch* watch = mailbox.fired.first();
  if (watch != nullptr) {
    detach(*watch);
    retire(watch->range);
  }
  sweep();
  return watch;
}

void UnmapMonitor::detach(Watch& watch) noexcept {
  if (watch.state == Watch::State::kArmed) armed_.erase(watch);
  if (watch.state == Watch::State::kFired) {
    Mailbox& mailbox = *watch.mailbox;
    mailbox.fired.erase(watch);
    eventfd_t ignored = 0;
    if (mailbox.fired.empty() && mailbox.event_fd >= 0) eventfd_read(mailbox.event_fd, &ignored);
  }
  watch.state = Watch::State::kUnused;
}

// What does not fit stays enrolled until it is unmapped, which is harmless.
void UnmapMonitor::retire(AddressRange pages) noexcept {
  if (unswept_count_ < unswept_.size()) unswept_[unswept_count_++] = pages;
}

void UnmapMonitor::sweep() noexcept {
  while (unswept_count_ != 0 && withdraw_unwatched(unswept_[unswept_count_ - 1])) --unswept_count_;
}

// Works inwards from both ends, since the middle may have been unmapped. False: try again later.
bool UnmapMonitor::withdraw_unwatched(AddressRange pages) noexcept {
  while (pages.begin < pages.end) {
    auto mapping = withdraw_mapping_if_unwatched(pages.begin);
    if (!mapping) return false;
    if (mapping->bytes() == 0) break;
    pages.begin = mapping->end;
  }
  while (pages.begin < pages.end) {
    auto mapping = withdraw_mapping_if_unwatched(pages.end - page_bytes());
    if (!mapping) return false;
    if (mapping->bytes() == 0) break;
    pages.end = mapping->begin;
  }
  return true;
}

// Whole mappings only. Withdrawing a part would split the mapping, and older kernels then let a
// madvise that is waiting for the reader skip the pages beyond the split. It would also leave a
// mapping that mremap has grown in two pieces for good.
std::optional<AddressRange> UnmapMonitor::withdraw_mapping_if_unwatched(uintptr_t page) noexcept {
  const auto mapping = kernel_.mapping_around(page);
  if (!mapping || mapping->bytes() == 0) return mapping;
  // Enrolling again changes nothing, but fails if the pages are now another userfaultfd's.
  if (armed_.find_overlapping(*mapping) == nullptr && kernel_.enrol(*mapping)) {
    kernel_.withdraw(*mapping);
  }
  return mapping;
}

}  // namespace rdmapool::cache
