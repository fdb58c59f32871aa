// What a device and its peers may do with registered memory.
#pragma once

#include <rdmapool/result.h>

#include <cstdint>
#include <string>

namespace rdmapool {

// The values are those of ibv_access_flags. Local reading is always allowed.
enum class Access : uint32_t {
  kNone = 0,
  kLocalWrite = 1U << 0,
  kRemoteWrite = 1U << 1,
  kRemoteRead = 1U << 2,
  kRemoteAtomic = 1U << 3,
  kMemoryWindowBind = 1U << 4,
  kZeroBased = 1U << 5,
  kOnDemand = 1U << 6,
  kHugetlb = 1U << 7,
  kRelaxedOrdering = 1U << 20,
};

constexpr Access operator|(Access a, Access b) noexcept {
  return static_cast<Access>(static_cast<uint32_t>(a) | static_cast<uint32_t>(b));
}
constexpr Access operator&(Access a, Access b) noexcept {
  return static_cast<Access>(static_cast<uint32_t>(a) & static_cast<uint32_t>(b));
}
constexpr Access& operator|=(Access& a, Access b) noexcept { return a = a | b; }

// Whether `set` has every flag of `wanted`.
constexpr bool includes(Access set, Access wanted) noexcept { return (set & wanted) == wanted; }

constexpr Access without(Access set, Access flags) noexcept {
  return static_cast<Access>(static_cast<uint32_t>(set) & ~static_cast<uint32_t>(flags));
}

// As in "local write | remote read".
std::string to_string(Access access);

// EINVAL, naming the flags, for a combination that no device accepts.
Result<void> validate(Access access);

}  // namespace rdmapool
