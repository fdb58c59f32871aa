#include "io/loop_thread.h"

#include <pthread.h>

#include <future>
#include <system_error>

namespace io {
namespace {

void run_thread(const std::string& name, BlockingPool& blocking, UseIoUring use_io_uring,
                const LoopThread::Body& body, std::promise<Result<Loop*>> started) {
  pthread_setname_np(pthread_self(), name.c_str());
  const auto loop = Loop::create(blocking, use_io_uring);
  if (!loop) return started.set_value(loop.error());
  bool has_run = false;
  const Result<void> outcome = body([&] {
    has_run = true;
    started.set_value(loop->get());
    (*loop)->run();
  });
  if (has_run) return;
  started.set_value(outcome ? Error(EINVAL, name + " ended before its loop ran") : outcome.error());
}

}  // namespace

Result<std::unique_ptr<LoopThread>> LoopThread::start(std::string name, BlockingPool& blocking,
                                                      UseIoUring use_io_uring, Body body) {
  std::unique_ptr<LoopThread> self(new LoopThread);
  std::promise<Result<Loop*>> started;
  std::future<Result<Loop*>> has_started = started.get_future();
  try {
    self->thread_ = std::thread(run_thread, name, std::ref(blocking), use_io_uring, std::move(body),
                                std::move(started));
  } catch (const std::system_error& error) {
    return system_error("cannot start the thread " + name, error.code().value());
  }
  const Result<Loop*> loop = has_started.get();
  if (!loop) return loop.error();
  self->loop_ = *loop;
  return self;
}

LoopThread::~LoopThread() {
  if (loop_ != nullptr) loop_->stop();
  if (thread_.joinable()) thread_.join();
}

}  // namespace io
