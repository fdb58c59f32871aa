#include "server/selftest/pattern.h"

#include <array>

namespace server::selftest {
namespace {

constexpr size_t kWordBytes = sizeof(uint64_t);

uint64_t pattern_word(uint64_t seed, size_t offset) {
  return htole64((seed + offset) * 0x9e3779b97f4a7c15);
}

}  // namespace

void fill_pattern(std::span<std::byte> into, uint64_t seed) {
  size_t offset = 0;
  for (; offset + kWordBytes <= into.size(); offset += kWordBytes) {
    const uint64_t word = pattern_word(seed, offset);
    std::memcpy(&into[offset], &word, kWordBytes);
  }
  const uint64_t last = pattern_word(seed, offset);
  if (offset < into.size()) std::memcpy(&into[offset], &last, into.size() - offset);
}

size_t count_wrong_bytes(rpc::Bytes data, uint64_t seed) {
  size_t wrong = 0;
  for (size_t offset = 0; offset < data.size(); offset += kWordBytes) {
    const uint64_t word = pattern_word(seed, offset);
    const size_t bytes = std::min(kWordBytes, data.size() - offset);
    if (bytes == kWordBytes && std::memcmp(&data[offset], &word, kWordBytes) == 0) continue;
    const auto expected = std::as_bytes(std::span(&word, 1));
    for (size_t i = 0; i < bytes; ++i) wrong += data[offset + i] != expected[i] ? 1 : 0;
  }
  return wrong;
}

}  // namespace server::selftest
