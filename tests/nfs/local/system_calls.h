// Shows a test each system call that the store makes, before the kernel runs it, and lets the test
// fail it. A seccomp filter does this, so no way of making a call escapes. It needs no privilege.
#pragma once

#include <sys/types.h>

#include <exception>
#include <functional>
#include <map>
#include <mutex>

namespace testing_local {

// It leaves out the calls that threads, loops and allocators need, those that cannot fail, and
// the open-file cache's own thread. Syncs are shown but not run, to save time.
class SystemCalls {
 public:
  struct Call {
    long number;
    bool on_first_thread;  // The one that runs the body.
    pid_t thread;
  };
  // Gives the error that the call fails with, or 0. It runs unwatched, while the call waits.
  using Judge = std::function<int(const Call&)>;

  // Runs `body` on a new thread, and watches that and the threads that it starts and ends.
  void watch(const std::function<void()>& body);

  // These two are for the body.
  void set_judge(Judge judge);
  void unwatched(const std::function<void()>& work);

 private:
  void supervise(int listener);
  int judge(long number, pid_t thread);
  bool is_closer(pid_t thread);

  std::mutex mutex_;
  Judge judge_;
  const std::function<void()>* work_ = nullptr;
  std::exception_ptr thrown_;
  pid_t first_thread_ = 0;
  bool body_has_ended_ = false;
  std::map<pid_t, bool> closers_;
};

}  // namespace testing_local
