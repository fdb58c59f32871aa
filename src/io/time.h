#pragma once

#include <chrono>

namespace io {

using Clock = std::chrono::steady_clock;
using Duration = Clock::duration;

// A timeout that never passes.
inline constexpr Duration kForever = Duration::max();

}  // namespace io
