// A thread that runs a loop of its own.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "io/loop.h"

namespace io {

// Ownership: destroying it stops the loop, and waits for the body to return.
class LoopThread {
 public:
  // Lets start() return, and runs the loop until the LoopThread is destroyed.
  using RunLoop = std::function<void()>;
  // All that the thread does, with Loop::current() set: it makes what lives on the thread and
  // calls `run_loop` once, or returns an error without calling it.
  using Body = std::function<Result<void>(const RunLoop& run_loop)>;

  // Returns once `body` has called `run_loop`, so what it wrote until then may be read.
  static Result<std::unique_ptr<LoopThread>> start(std::string name, BlockingPool& blocking,
                                                   UseIoUring use_io_uring, Body body);
  ~LoopThread();

  Loop& loop() const { return *loop_; }

 private:
  LoopThread() = default;

  Loop* loop_ = nullptr;
  std::thread thread_;
};

}  // namespace io
