#include "nfs/access/export_policy.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

namespace nfs::access {
namespace {

// With a slash at the end. One that does not exist yet is taken as it is written.
std::string real_folder(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  const std::string folder =
      ::realpath(path.c_str(), resolved.data()) != nullptr ? resolved.data() : path;
  return folder.ends_with('/') ? folder : folder + '/';
}

}  // namespace

bool Network::contains(const io::Host& host) const {
  const unsigned whole_bytes = prefix_bits / 8;
  if (!std::equal(base.begin(), base.begin() + whole_bytes, host.begin())) return false;
  const unsigned spare_bits = prefix_bits % 8;
  return spare_bits == 0 || (base[whole_bytes] ^ host[whole_bytes]) >> (8 - spare_bits) == 0;
}

bool ClientList::allows(const io::Address& peer, const io::Address& local) const {
  const io::Host host = peer.host();
  if (this_machine && (peer.is_loopback() || host == local.host())) return true;
  return std::any_of(networks.begin(), networks.end(),
                     [&](const Network& network) { return network.contains(host); });
}

bool Export::holds(const std::string& folder) const {
  return real_folder(folder).starts_with(real_folder(path));
}

}  // namespace nfs::access
