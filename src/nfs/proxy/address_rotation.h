// Which of the upstream's addresses to try first.
#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "io/address.h"

namespace nfs::proxy {

// All connections keep to one address while it works, because a client's state may live there.
// Thread-safe.
class AddressRotation {
 public:
  void prefer(const io::Address& address);
  void pass_over(const io::Address& address);
  // Rotates `addresses` to start where the next attempt should. If there are none, as when DNS is
  // down, it gives the one last used.
  std::vector<io::Address> in_turn(std::vector<io::Address> addresses) const;

 private:
  mutable std::mutex mutex_;
  std::optional<io::Address> last_used_;
  bool last_used_works_ = false;
};

}  // namespace nfs::proxy
