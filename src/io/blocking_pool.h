// Threads for calls that may block and that io_uring cannot make.
#pragma once

#include <memory>
#include <type_traits>

#include "io/loop.h"

namespace io {

// Starts threads as they are needed, up to a limit; further jobs wait in turn. The queue is
// bounded by the calls in flight, since a job lives in its caller's frame. Thread-safe.
class BlockingPool {
 public:
  static constexpr size_t kDefaultMaxThreads = 64;

  explicit BlockingPool(size_t max_threads = kDefaultMaxThreads);
  // Finishes the queued jobs first.
  ~BlockingPool();

  void submit(Job& job);

 private:
  class Threads;
  std::unique_ptr<Threads> threads_;
};

// See offload().
template <class Function>
class [[nodiscard]] Offload final : private Job {
  using Value = std::invoke_result_t<Function&>;

 public:
  Offload(BlockingPool& pool, Function& function) : pool_(pool), function_(function) {}

  bool await_ready() const { return false; }
  void await_suspend(std::coroutine_handle<> task) {
    task_ = task;
    pool_.submit(*this);
  }
  Value await_resume() { return returned_.take(); }

 private:
  // Runs twice: on a blocking thread, then back on the loop.
  void run() override {
    if (std::exchange(called_, true)) return task_.resume();
    if constexpr (std::is_void_v<Value>) {
      function_();
    } else {
      returned_.return_value(function_());
    }
    loop_.post(*this);
  }

  Loop& loop_ = Loop::current();
  BlockingPool& pool_;
  Function& function_;
  std::coroutine_handle<> task_;
  detail::Returned<Value> returned_;
  bool called_ = false;
};

// Awaiting this calls `function` on a blocking thread, and gives its result back on this loop:
//
//   auto sync = [&] { return ::fsync(fd); };
//   const int status = co_await io::offload(sync);
template <class Function>
Offload<Function> offload(Function& function) {
  return Offload<Function>(Loop::current().blocking(), function);
}

// The same, on threads that are not the loop's usual ones.
template <class Function>
Offload<Function> offload(BlockingPool& pool, Function& function) {
  return Offload<Function>(pool, function);
}

}  // namespace io
