// For test programs that are built as a user would build them, without Google Test.
#pragma once

#include <cstdio>
#include <cstdlib>

#define REQUIRE(...) require(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __LINE__)

inline void require(bool holds, const char* condition, int line) {
  if (holds) return;
  std::printf("line %d failed: %s\n", line, condition);
  std::exit(1);
}
