#include "nfs/v3/nlm/short_name.h"

#include <sodium.h>

#include <array>

namespace nfs::v3::nlm {

std::string short_name_of(std::string_view name) {
  constexpr size_t kDigestBytes = 15;  // Only digests are this long.
  if (name.size() < kDigestBytes) return std::string(name);
  std::array<unsigned char, crypto_generichash_BYTES_MIN> digest{};
  crypto_generichash(digest.data(), digest.size(),
                     reinterpret_cast<const unsigned char*>(name.data()), name.size(), nullptr, 0);
  return {digest.begin(), digest.begin() + kDigestBytes};
}

}  // namespace nfs::v3::nlm
