#include "nfs/access/network_set.h"

#include <algorithm>

namespace nfs::access {

io::Host masked(io::Host host, unsigned prefix_bits) {
  for (unsigned byte = prefix_bits / 8; byte < host.size(); ++byte) {
    host[byte] &= static_cast<uint8_t>(0xff00U >> (byte == prefix_bits / 8 ? prefix_bits % 8 : 0));
  }
  return host;
}

// Two networks are apart, or one holds the other.
void NetworkSet::push_back(const Network& network) {
  networks_.push_back(network);
  io::Host first = network.base;
  io::Host last = network.base;
  for (unsigned byte = 0; byte < first.size(); ++byte) {
    const unsigned fixed_bits = std::clamp(network.prefix_bits, 8 * byte, 8 * byte + 8) - 8 * byte;
    const auto free_bits = static_cast<uint8_t>(0xffU >> fixed_bits);
    first[byte] &= static_cast<uint8_t>(~free_bits);
    last[byte] |= free_bits;
  }
  const auto after = ranges_.upper_bound(first);
  if (after != ranges_.begin() && std::prev(after)->second >= last) return;
  ranges_.erase(ranges_.lower_bound(first), ranges_.upper_bound(last));
  ranges_.emplace(first, last);
}

bool NetworkSet::contains(const io::Host& host) const {
  const auto after = ranges_.upper_bound(host);
  return after != ranges_.begin() && host <= std::prev(after)->second;
}

}  // namespace nfs::access
