// Which of a context's latest sequence numbers have been used (RFC 2203, 5.3.3.1).
#pragma once

#include <bitset>
#include <cstdint>

namespace rpc::gss {

class SequenceWindow {
 public:
  // Wide, since small calls overtake a large one that waits for pool memory.
  static constexpr uint32_t kSize = 8192;

  // False for a number that has been used, or is too old to tell.
  bool take(uint32_t sequence) {
    if (sequence > highest_) {
      if (sequence - highest_ >= kSize) {
        used_.reset();
        highest_ = sequence;
      }
      while (highest_ < sequence) used_.reset(++highest_ % kSize);
    }
    if (highest_ - sequence >= kSize || used_[sequence % kSize]) return false;
    used_.set(sequence % kSize);
    return true;
  }

 private:
  uint32_t highest_ = 0;
  std::bitset<kSize> used_;
};

}  // namespace rpc::gss
