// The client's side of the self-test.
#pragma once

#include "io/address.h"
#include "io/time.h"
#include "server/selftest/outcome.h"

namespace server::selftest {

// What the client locks at the least: its buffers, and a card's queues.
inline constexpr size_t kLeastClientLockedBytes = 3 << 20;

struct ClientSettings {
  io::Address server;
  io::Duration duration{};
  std::optional<uint8_t> tos;
  size_t locked_by_others_bytes = 0;  // Of this process's lock limit.
};

// Moves seeded data in every form at once, and then measures speed. It blocks, and needs no loop.
Outcome run_client(const ClientSettings& settings);

}  // namespace server::selftest
