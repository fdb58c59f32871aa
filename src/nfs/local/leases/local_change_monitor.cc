#include "nfs/local/leases/local_change_monitor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/signalfd.h>

#include <csignal>
#include <future>
#include <system_error>

#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/errors.h"

namespace nfs::local {
namespace {

// A real-time signal is queued, and names its descriptor.
int lease_signal() { return SIGRTMIN + 4; }

io::Fd open_lease_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, lease_signal());
  sigaddset(&signals, SIGIO);  // The kernel sends this instead when the queue is full.
  return io::Fd(::signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
}

}  // namespace

LocalChangeMonitor::LocalChangeMonitor(Listener& listener)
    : listener_(listener),
      signals_(open_lease_signals()),
      file_events_(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)),
      stop_(::eventfd(0, EFD_CLOEXEC)) {}

fs::Result<std::unique_ptr<LocalChangeMonitor>> LocalChangeMonitor::start(Listener& listener) {
  std::unique_ptr<LocalChangeMonitor> monitor(new LocalChangeMonitor(listener));
  if (!monitor->signals_ || !monitor->file_events_ || !monitor->stop_) {
    return fs::Failure::kTryLater;
  }
  std::promise<pid_t> started;
  std::future<pid_t> thread_id = started.get_future();
  auto body = [self = monitor.get(), started = std::move(started)]() mutable {
    started.set_value(::gettid());
    self->keep_listening();
  };
  sigset_t all;  // The thread inherits this mask.
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  try {
    monitor->thread_ = std::thread(std::move(body));
  } catch (const std::system_error&) {
    monitor.reset();
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (!monitor) return fs::Failure::kTryLater;
  monitor->thread_id_ = thread_id.get();
  return monitor;
}

LocalChangeMonitor::~LocalChangeMonitor() {
  if (!thread_.joinable()) return;
  ::eventfd_write(stop_.get(), 1);
  thread_.join();
}

fs::Result<LocalChangeMonitor::Watch> LocalChangeMonitor::watch(int fd) {
  // The end of a lease resets both, and a lease with no owner would signal the whole process.
  const f_owner_ex owner{F_OWNER_TID, thread_id_};
  if (::fcntl(fd, F_SETOWN_EX, &owner) != 0 || ::fcntl(fd, F_SETSIG, lease_signal()) != 0 ||
      ::fcntl(fd, F_SETLEASE, F_RDLCK) != 0) {
    return last_failure();
  }
  // IN_ATTRIB includes the link count. Setting just the time of modification is IN_MODIFY.
  constexpr uint32_t kChanges = IN_ATTRIB | IN_MODIFY | IN_MOVE_SELF;
  const int number = ::inotify_add_watch(file_events_.get(), ProcPath(fd).c_str(), kChanges);
  if (number >= 0) return Watch{fd, number};
  const fs::Failure failure = last_failure();
  ::fcntl(fd, F_SETLEASE, F_UNLCK);
  return failure;
}

void LocalChangeMonitor::unwatch(const Watch& watch) {
  ::inotify_rm_watch(file_events_.get(), watch.number);
  ::fcntl(watch.fd, F_SETLEASE, F_UNLCK);
}

bool LocalChangeMonitor::is_breaking(const Watch& watch) {
  return ::fcntl(watch.fd, F_GETLEASE) != F_RDLCK;
}

void LocalChangeMonitor::keep_listening() {
  pthread_setname_np(pthread_self(), "leases");
  while (true) {
    std::array sources{pollfd{stop_.get(), POLLIN}, pollfd{signals_.get(), POLLIN},
                       pollfd{file_events_.get(), POLLIN}};
    ::poll(sources.data(), sources.size(), -1);
    const auto& [stop, signals, file_events] = sources;
    if (stop.revents != 0) return;
    if (signals.revents != 0) read_signals();
    if (file_events.revents != 0) read_file_events();
  }
}

void LocalChangeMonitor::read_signals() {
  std::array<signalfd_siginfo, 16> signals;
  const ssize_t bytes = ::read(signals_.get(), signals.data(), sizeof signals);
  if (bytes <= 0) return;
  for (const signalfd_siginfo& signal : std::span(signals).first(bytes / sizeof signals[0])) {
    if (signal.ssi_signo == SIGIO) {
      listener_.on_lease_signals_lost();
    } else {
      listener_.on_lease_signal(signal.ssi_fd);
    }
  }
}

void LocalChangeMonitor::read_file_events() {
  std::array<std::byte, 4096> events;
  const ssize_t bytes = ::read(file_events_.get(), events.data(), events.size());
  for (size_t offset = 0; std::cmp_less(offset, bytes);) {
    inotify_event event;
    std::memcpy(&event, &events[offset], sizeof event);
    offset += sizeof event + event.len;
    if ((event.mask & IN_Q_OVERFLOW) != 0) {
      listener_.on_file_changes_lost();
    } else {
      listener_.on_file_changed(event.wd);
    }
  }
}

}  // namespace nfs::local
