// The thread that keeps the server's state.
#pragma once

#include <future>
#include <memory>

#include "io/loop_thread.h"
#include "nfs/state/run_on.h"
#include "nfs/state/server_state.h"

namespace nfs::state {

// One for the whole server. A protocol's service keeps its own rules on this thread too.
//
// Threads: any other.
// Ownership: it must outlive the services, and `blocking` must outlive it. Destroying it releases
// every lock.
class StateThread {
 public:
  static io::Result<std::unique_ptr<StateThread>> start(const StateSettings& settings,
                                                        io::BlockingPool& blocking);
  ~StateThread();

  // For any thread.
  GracePeriod& grace() const { return state_->grace(); }
  ClientLocks& locks() const { return state_->client_locks(); }

  // Use it only in what runs on this thread.
  ServerState& state() const { return *state_; }
  io::Loop& loop() const { return thread_->loop(); }

  // Runs `task` here, and gives its result back on the caller's loop.
  template <class T>
  io::Task<T> run(io::Task<T> task) const {
    return run_on(loop(), std::move(task));
  }

  // Likewise, but it blocks the caller: for starting and stopping a service.
  template <class T>
  T block_on(io::Task<T> task) const {
    std::promise<T> promise;
    std::future<T> result = promise.get_future();
    loop().post([&] { finish_and_fulfil(std::move(task), std::move(promise)); });
    return result.get();
  }

 private:
  StateThread() = default;

  template <class T>
  static io::Detached finish_and_fulfil(io::Task<T> task, std::promise<T> promise) {
    if constexpr (std::is_void_v<T>) {
      co_await task;
      promise.set_value();
    } else {
      T value = co_await task;
      promise.set_value(std::move(value));
    }
  }

  ServerState* state_ = nullptr;
  std::unique_ptr<io::LoopThread> thread_;
};

}  // namespace nfs::state
