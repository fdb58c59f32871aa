#include "nfs/proxy/address_rotation.h"

#include <algorithm>

namespace nfs::proxy {

void AddressRotation::prefer(const io::Address& address) {
  const std::lock_guard lock(mutex_);
  last_used_ = address;
  last_used_works_ = true;
}

void AddressRotation::pass_over(const io::Address& address) {
  const std::lock_guard lock(mutex_);
  if (last_used_ == address) last_used_works_ = false;
}

std::vector<io::Address> AddressRotation::in_turn(std::vector<io::Address> addresses) const {
  const std::lock_guard lock(mutex_);
  if (!last_used_) return addresses;
  if (addresses.empty()) return {*last_used_};
  const auto last = std::find(addresses.begin(), addresses.end(), *last_used_);
  if (last != addresses.end()) {
    std::rotate(addresses.begin(), last_used_works_ ? last : last + 1, addresses.end());
  }
  return addresses;
}

}  // namespace nfs::proxy
