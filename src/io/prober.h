// Calls that may never return, such as a look at a path whose file system does not answer.
#pragma once

#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <system_error>

#include "io/background_thread.h"
#include "io/time.h"

namespace io {

// Runs each on a thread of its own, which is left behind if it takes too long.
//
// Threads: one at a time, which may block.
class Prober {
 public:
  // For one subject. A few are allowed, since what held up the last may have been replaced.
  static constexpr size_t kMaxLeftBehind = 4;

  // None if `function` has not returned in time. It must own all that it uses.
  template <class Function>
  auto call(const std::string& subject, Duration patience, Function function)
      -> std::optional<decltype(function())> {
    std::erase_if(left_behind_, [](const auto& entry) { return entry.second.expired(); });
    if (left_behind_.count(subject) >= kMaxLeftBehind) return std::nullopt;
    const auto task =
        std::make_shared<std::packaged_task<decltype(function())()>>(std::move(function));
    auto result = task->get_future();
    std::thread thread;
    try {
      thread = start_background_thread("probe", [task] { (*task)(); });
    } catch (const std::system_error&) {
      return std::nullopt;
    }
    if (result.wait_for(patience) == std::future_status::ready) {
      thread.join();
      return result.get();
    }
    thread.detach();
    left_behind_.emplace(subject, task);
    return std::nullopt;
  }

 private:
  std::multimap<std::string, std::weak_ptr<void>> left_behind_;
};

}  // namespace io
