// The RPC program that the self-test speaks. Two machines may run different releases of it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace server::selftest {

inline constexpr uint32_t kProgram = 0x2052444d;  // In the range for local use.
inline constexpr uint32_t kVersion = 1;
inline constexpr uint16_t kDefaultPort = 20051;
inline constexpr size_t kMaxDataBytes = 1 << 20;
// Follows the data in both directions, so that a misplaced item or pad shows.
inline constexpr uint32_t kTrailer = 0x5e1f7e57;

enum class Step : uint32_t {
  kNull,
  kPut,     // Seed, data and trailer. Gives the number of wrong bytes, and the size.
  kGet,     // Seed and size. Gives the data as an item that may use a chunk, and the trailer.
  kList,    // The same, in the stream.
  kFinish,  // Whether the client passed, and the wrong bytes that it has counted.
};

}  // namespace server::selftest
