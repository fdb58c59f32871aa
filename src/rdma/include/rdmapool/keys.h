// The keys that name registered memory to a device, and the names of a pool's devices.
#pragma once

#include <rdmapool/detail/namespace.h>

#include <cstddef>
#include <cstdint>

namespace rdmapool {

enum class LocalKey : uint32_t {};
enum class RemoteKey : uint32_t {};

struct Keys {
  LocalKey lkey{};
  RemoteKey rkey{};

  friend bool operator==(const Keys&, const Keys&) = default;
};

// For the fields of a work request.
constexpr uint32_t raw(LocalKey key) noexcept { return static_cast<uint32_t>(key); }
constexpr uint32_t raw(RemoteKey key) noexcept { return static_cast<uint32_t>(key); }

inline constexpr size_t kMaxDevices = 16;

// One of the registrars attached to a pool. The default value is the first to attach. A detached
// device's id goes to the next one that attaches.
enum class DeviceId : uint8_t {};

}  // namespace rdmapool
