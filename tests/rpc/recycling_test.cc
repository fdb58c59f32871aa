#include <gtest/gtest.h>

#include "io/task.h"
#include "rpc/dispatch/recycled.h"

// Only a sanitizer's runtime has these, whatever the compiler's macros say.
extern "C" {
[[gnu::weak]] int __sanitizer_get_ownership(const volatile void* memory);
[[gnu::weak]] int __asan_address_is_poisoned(const volatile void* memory);
}

namespace rpc {
namespace {

bool runs_under_a_sanitizer() { return __sanitizer_get_ownership != nullptr; }

struct ResetCounter {
  void reset() { ++resets; }
  int resets = 0;
};

TEST(Recycling, ACallIsReusedExceptUnderASanitizer) {
  {
    const Recycled<ResetCounter> first;
  }
  const Recycled<ResetCounter> second;
  EXPECT_EQ(second->resets > 0, !runs_under_a_sanitizer());
}

TEST(Recycling, AFrameIsReusedExceptUnderASanitizer) {
  using Frame = io::detail::RecycledFrame;
  // With recycling, these two sizes share a shelf. To malloc they are too far apart for that.
  constexpr size_t kSmaller = 136;
  constexpr size_t kLarger = 256;
  // Volatile, or g++ objects to any use of the address once it is freed.
  void* const volatile first = Frame::operator new(kSmaller);
  Frame::operator delete(first, kSmaller);
  if (__asan_address_is_poisoned != nullptr) {
    EXPECT_TRUE(__asan_address_is_poisoned(first));
  }
  void* const second = Frame::operator new(kLarger);
  EXPECT_EQ(second == first, !runs_under_a_sanitizer());
  Frame::operator delete(second, kLarger);
}

}  // namespace
}  // namespace rpc
