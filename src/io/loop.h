// One thread's event loop: libev, an io_uring, and a mailbox for other threads.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <type_traits>

#include "io/list.h"
#include "io/result.h"
#include "io/task.h"

struct ev_loop;

namespace io {

class BlockingPool;
class Ring;

// Work that can be queued without allocating.
class Job : public ListNode {
 public:
  virtual void run() = 0;

 protected:
  ~Job() = default;
};

// A job that calls a function.
class Callback final : public Job {
 public:
  explicit Callback(std::function<void()> function) : function_(std::move(function)) {}
  void run() override { function_(); }

 private:
  std::function<void()> function_;
};

enum class UseIoUring : bool { kNo, kIfAllowed };

// Threads: create, run and destroy it on one thread, which has no other loop.
class Loop {
 public:
  // `blocking` serves offload(), may be shared by many loops, and must outlive them.
  static Result<std::unique_ptr<Loop>> create(BlockingPool& blocking,
                                              UseIoUring use_io_uring = UseIoUring::kIfAllowed);
  ~Loop();

  // The calling thread's loop.
  static Loop& current();

  // Returns after stop().
  void run();

  // Runs the loop until `task` ends.
  template <class T>
  T block_on(Task<T> task) {
    detail::Returned<T> returned;
    bool done = false;
    finish(task, returned, done);
    while (!done) run_once();  // NOLINT(bugprone-infinite-loop): finish() sets it.
    return returned.take();
  }

  // These four are for any thread. Posting a job that is already posted does nothing; a job that
  // may still be posted must be retracted before it is destroyed.
  void stop();
  void post(std::function<void()> function);
  void post(Job& job);
  void retract(Job& job);

  // Runs `job` once, after the events at hand and before the loop sleeps: the place to flush a
  // batch. Destroying the job cancels it.
  void defer(Job& job) {
    if (!job.linked()) deferred_.push_back(job);
  }

  // Null where io_uring is off or forbidden; ring_error() then says why.
  Ring* ring() { return ring_.get(); }
  const std::optional<Error>& ring_error() const { return ring_error_; }

  BlockingPool& blocking() { return blocking_; }
  struct ev_loop* raw() { return raw_; }

 private:
  struct Internals;

  Loop(struct ev_loop* raw, BlockingPool& blocking);
  void run_once();
  void run_posted();
  void run_deferred();

  template <class T>
  Detached finish(Task<T>& task, detail::Returned<T>& returned, bool& done) {
    if constexpr (std::is_void_v<T>) {
      co_await task;
    } else {
      T value = co_await task;
      returned.return_value(std::move(value));
    }
    done = true;
    post([] {});  // The task may have ended in a deferred job, just before the loop would sleep.
  }

  struct ev_loop* raw_;
  BlockingPool& blocking_;
  std::unique_ptr<Internals> internals_;
  List<Job> deferred_;
  std::unique_ptr<Ring> ring_;
  std::optional<Error> ring_error_;
  bool stopping_ = false;
};

}  // namespace io
