// How many calls a client may have in flight (RFC 8166, section 3.3.1).
#pragma once

#include <algorithm>
#include <cstdint>

namespace rpc::rdma {

// Falls at once, and rises by one with each reply. Linux uses a higher grant before it has posted
// receives for the replies, and a reply that finds none ends the connection.
class CreditGrant {
 public:
  explicit CreditGrant(uint32_t first = 1) : granted_(first), highest_(first) {}

  // What the next reply grants, on the way to `wanted`.
  uint32_t toward(uint32_t wanted) {
    granted_ = std::min(wanted, granted_ + 1);
    highest_ = std::max(highest_, granted_);
    return granted_;
  }

  uint32_t highest() const { return highest_; }

 private:
  uint32_t granted_;
  uint32_t highest_;
};

}  // namespace rpc::rdma
