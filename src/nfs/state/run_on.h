// Awaiting a task that belongs to another thread's loop.
#pragma once

#include <optional>

#include "io/wakeup.h"

namespace nfs::state {
namespace detail {

template <class T>
io::Detached finish_and_wake(io::Task<T>& task, io::detail::Returned<T>& result, io::Wakeup& done) {
  if constexpr (std::is_void_v<T>) {
    co_await task;
  } else {
    T value = co_await task;
    result.return_value(std::move(value));
  }
  done.notify();
}

}  // namespace detail

// Runs `task` on `loop`, after the functions that have been posted there, and gives its result back
// on the caller's loop. The task's arguments are destroyed on the caller's too.
template <class T>
io::Task<T> run_on(io::Loop& loop, io::Task<T> task) {
  io::detail::Returned<T> result;
  io::Wakeup done;
  loop.post([&] { detail::finish_and_wake(task, result, done); });
  co_await done.wait();
  co_return result.take();
}

}  // namespace nfs::state
