// Short ways to assert on results.
#pragma once

#include <gtest/gtest.h>
#include <rdmapool/result.h>

#include <cstdint>
#include <stdexcept>
#include <string_view>

namespace rdmapool::testing {

inline constexpr size_t kKiB = size_t{1} << 10;
inline constexpr size_t kMiB = size_t{1} << 20;

// The value. An error ends the test, with its message.
template <class T>
T must(Result<T>&& result) {
  if (!result) throw std::runtime_error(result.error().message());
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

template <class T>
::testing::AssertionResult fails_with(const Result<T>& result, int code,
                                      std::string_view words = "") {
  if (result) return ::testing::AssertionFailure() << "it succeeded";
  const std::string_view message = result.error().message();
  if (result.error().code() == code && message.find(words) != std::string_view::npos) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "errno " << result.error().code() << ": " << message;
}

inline uintptr_t number(const void* address) { return reinterpret_cast<uintptr_t>(address); }

}  // namespace rdmapool::testing
