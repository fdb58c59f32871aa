#include "tests/nfs/local/system_calls.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <fstream>
#include <future>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "io/fd.h"

namespace testing_local {
namespace {

constexpr long kCallsNotShown[] = {
    SYS_brk,
    SYS_mmap,
    SYS_munmap,
    SYS_mremap,
    SYS_mprotect,
    SYS_madvise,
    SYS_futex,
    SYS_clone,
    SYS_clone3,
    SYS_exit,
    SYS_exit_group,
    SYS_rseq,
    SYS_set_robust_list,
    SYS_rt_sigprocmask,
    SYS_rt_sigaction,
    SYS_rt_sigreturn,
    SYS_sigaltstack,
    SYS_restart_syscall,
    SYS_sched_yield,
    SYS_sched_getaffinity,
    SYS_prctl,
    SYS_prlimit64,
    SYS_gettid,
    SYS_getpid,
    SYS_geteuid,
    SYS_getegid,
    SYS_umask,
    SYS_close,
    SYS_clock_gettime,
    SYS_clock_nanosleep,
    SYS_nanosleep,
    SYS_epoll_ctl,
    SYS_epoll_pwait,
    SYS_epoll_pwait2,
    SYS_timerfd_settime,
    SYS_pipe2,
    SYS_read,
    SYS_write,  // For wake-ups. Files are read and written at an offset.
#ifdef SYS_epoll_wait
    SYS_epoll_wait,
    SYS_pipe,
#endif
};

// How the body gets the supervisor's attention. Nothing else makes this call.
void knock() { ::syscall(SYS_getppid); }

// Gives the descriptor on which this thread's calls arrive, or the error number, negated.
int install_filter() {
  std::vector<sock_filter> code{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const long number : kCallsNotShown) {
    code.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint32_t>(number), 0, 1));
    code.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  }
  code.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF));
  const sock_fprog program{static_cast<uint16_t>(code.size()), code.data()};
  if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return -errno;
  const long listener =
      ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
  return listener < 0 ? -errno : static_cast<int>(listener);
}

// The sanitizers guess at what an ioctl() reads and writes.
long control(int listener, unsigned long request, void* argument) {
  return ::syscall(SYS_ioctl, listener, request, argument);
}

}  // namespace

void SystemCalls::watch(const std::function<void()>& body) {
  body_has_ended_ = false;
  std::promise<int> installed;
  std::exception_ptr thrown;
  std::thread thread([&] {
    first_thread_ = ::gettid();
    const int listener = install_filter();
    installed.set_value(listener);
    if (listener < 0) return;
    try {
      body();
    } catch (...) {
      thrown = std::current_exception();
    }
    unwatched([this] { body_has_ended_ = true; });
  });
  const int listener = installed.get_future().get();
  if (listener >= 0) supervise(io::Fd(listener).get());
  thread.join();
  if (listener < 0) throw std::system_error(-listener, std::generic_category(), "seccomp");
  if (thrown) std::rethrow_exception(thrown);
}

void SystemCalls::set_judge(Judge judge) {
  const std::lock_guard lock(mutex_);
  judge_.swap(judge);
}

void SystemCalls::unwatched(const std::function<void()>& work) {
  std::unique_lock lock(mutex_);
  work_ = &work;
  lock.unlock();
  knock();
  lock.lock();
  const std::exception_ptr thrown = std::exchange(thrown_, nullptr);
  lock.unlock();
  if (thrown) std::rethrow_exception(thrown);
}

void SystemCalls::supervise(int listener) {
  // From Linux 6.6 this hands over without a trip through the scheduler.
  constexpr unsigned long kSetFlags = _IOW(SECCOMP_IOC_MAGIC, 4, uint64_t);
  ::syscall(SYS_ioctl, listener, kSetFlags, 1UL);
  while (!body_has_ended_) {
    seccomp_notif call{};
    if (control(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) continue;  // It was interrupted.
    const long number = call.data.nr;
    seccomp_notif_resp answer{.id = call.id, .error = -judge(number, static_cast<pid_t>(call.pid))};
    const bool is_sync = number == SYS_fsync || number == SYS_fdatasync || number == SYS_syncfs;
    if (answer.error == 0 && !is_sync) answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    control(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
  }
}

int SystemCalls::judge(long number, pid_t thread) {
  const std::lock_guard lock(mutex_);
  if (number != SYS_getppid) {
    return judge_ && !is_closer(thread) ? judge_({number, thread == first_thread_, thread}) : 0;
  }
  try {
    if (const auto* work = std::exchange(work_, nullptr)) (*work)();
  } catch (...) {
    thrown_ = std::current_exception();
  }
  return 0;
}

bool SystemCalls::is_closer(pid_t thread) {
  const auto [known, is_new] = closers_.try_emplace(thread);
  if (is_new) {
    std::string name;
    std::ifstream("/proc/self/task/" + std::to_string(thread) + "/comm") >> name;
    known->second = name == "sweeper";
  }
  return known->second;
}

}  // namespace testing_local
