#include "nfs/v4/clients/background.h"

namespace nfs::v4 {

void Background::start(std::function<io::Task<>()> make_task) {
  const std::lock_guard lock(mutex_);
  if (!closed_) loop_.post([this, make = std::move(make_task)] { run(make()); });
}

void Background::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
}

io::Task<bool> Background::sleep(io::Duration delay) {
  if (!draining_) co_await drain_began_.wait(delay);
  co_return !draining_;
}

io::Task<> Background::drain() {
  draining_ = true;
  drain_began_.notify_all();
  while (running_ > 0) co_await task_ended_.wait();
}

io::Detached Background::run(io::Task<> task) {
  ++running_;
  {
    io::Task<> owned = std::move(task);  // What it holds goes before drain() can return.
    co_await owned;
  }
  --running_;
  task_ended_.notify_all();
}

}  // namespace nfs::v4
