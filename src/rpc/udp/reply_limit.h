// Keeps a forged source address from turning the server's UDP replies against somebody.
#pragma once

#include <mutex>

#include "io/time.h"

namespace rpc::udp {

// A stranger gets no more bytes than it sent. The address of a host in a client list can be forged
// too, and the list may be `*`. So long replies to those come out of one budget, which refills
// slowly. Thread-safe.
class ReplyLimit {
 public:
  // Room for MNT's reply, and for any lock's with a usual cookie.
  static constexpr size_t kShortReplyBytes = 128;
  // What libtirpc's clients can take.
  static constexpr size_t kMaxReplyBytes = 8800;
  static constexpr size_t kLongReplyBytesPerSecond = 64 << 10;

  bool allows(size_t call_bytes, size_t reply_bytes, bool is_stranger,
              io::Clock::time_point now = io::Clock::now());

 private:
  std::mutex mutex_;
  // When the budget, which is a second's worth, will be whole again.
  io::Clock::time_point whole_at_ = io::Clock::time_point::min();
};

}  // namespace rpc::udp
