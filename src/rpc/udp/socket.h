// A bound UDP socket that answers from the address that was called.
#pragma once

#include <optional>

#include "io/address.h"
#include "io/fd.h"
#include "rpc/wire/message.h"

namespace rpc::udp {

// A flood must leave the loop time for its other work.
inline constexpr int kDatagramsPerTurn = 16;

struct Arrival {
  size_t bytes = 0;  // 0 if it did not fit.
  io::Address peer;
  io::Address local;
};

// Thread-safe. Nothing blocks.
class Socket {
 public:
  // The machine need not have the address yet.
  static io::Result<Socket> open(const io::Address& address);

  int fd() const { return fd_.get(); }
  // With the port that the system chose, if 0 was asked for.
  const io::Address& address() const { return address_; }

  // None if nothing is waiting.
  std::optional<Arrival> receive(std::span<std::byte> into) const;
  // If it cannot be sent, the caller asks again.
  bool answer(const Arrival& call, Bytes reply) const;

 private:
  explicit Socket(io::Fd fd);

  io::Fd fd_;
  io::Address address_;
};

}  // namespace rpc::udp
