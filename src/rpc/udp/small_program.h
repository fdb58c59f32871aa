// A program whose calls are small and are answered on the spot, without the pool.
#pragma once

#include <functional>

#include "io/address.h"
#include "rpc/wire/header.h"

namespace rpc::udp {

inline constexpr size_t kMaxSmallCallBytes = 4096;

struct SmallCall {
  Procedure procedure;
  XdrReader arguments;
  io::Address peer;
  io::Address local;
  bool datagram = false;
};

struct SmallProgram {
  uint32_t number = 0;
  VersionRange versions;
  // Appends its results. With any status but kSuccess they are dropped.
  std::function<Status(SmallCall& call, XdrWriter& results)> handle;

  // Leaves `reply` empty if nothing is to be sent. The reply to a datagram is never longer than
  // the call, so a forged source address gains its sender nothing.
  void answer(Bytes message, const io::Address& peer, const io::Address& local, bool datagram,
              XdrWriter& reply) const;
};

}  // namespace rpc::udp
