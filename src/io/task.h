// Coroutines.
//
// Threads: a task runs on one loop from start to end.
// Ownership: a task cannot be abandoned while it waits. Wake it, and let it finish.
// g++ 12 miscompiles awaits inside conditions and temporaries inside awaited expressions: give
// each co_await a statement of its own, and name its arguments first.
#pragma once

#include <coroutine>
#include <cstddef>
#include <exception>
#include <optional>
#include <utility>

namespace io {

inline constexpr size_t kMaxKeptFrameBytes = 8 << 20;  // For reuse, on each thread.

namespace detail {

// Frames are recycled on each thread, so that a warm request allocates nothing.
struct RecycledFrame {
  static void* operator new(size_t bytes);
  static void operator delete(void* frame, size_t bytes);
  static void unhandled_exception() noexcept { std::terminate(); }
};

template <class T>
struct Returned {
  void return_value(T value) { result.emplace(std::move(value)); }
  T take() { return std::move(*result); }
  std::optional<T> result;
};

template <>
struct Returned<void> {
  void return_void() {}
  void take() {}
};

}  // namespace detail

// Starts when it is awaited. One that finishes without waiting does not suspend its caller, so a
// long run of those does not grow the stack.
template <class T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : detail::RecycledFrame, detail::Returned<T> {
    struct ResumeCaller : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        return self.promise().caller;
      }
    };

    Task get_return_object() {
      return Task(std::coroutine_handle<promise_type>::from_promise(*this));
    }
    std::suspend_always initial_suspend() noexcept { return {}; }
    ResumeCaller final_suspend() noexcept { return {}; }

    std::coroutine_handle<> caller = std::noop_coroutine();
  };

  Task(Task&& other) noexcept : frame_(std::exchange(other.frame_, nullptr)) {}
  ~Task() {
    if (frame_) frame_.destroy();
  }

  bool await_ready() {
    frame_.resume();
    return frame_.done();
  }
  void await_suspend(std::coroutine_handle<> caller) { frame_.promise().caller = caller; }
  T await_resume() { return frame_.promise().take(); }

 private:
  explicit Task(std::coroutine_handle<promise_type> frame) : frame_(frame) {}

  std::coroutine_handle<promise_type> frame_;
};

// The return type of a coroutine that starts at once and frees itself when it ends.
struct Detached {
  struct promise_type : detail::RecycledFrame, detail::Returned<void> {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
  };
};

// Runs `task` up to its first wait, and leaves the rest to the loop.
inline Detached spawn(Task<> task) { co_await task; }

}  // namespace io
