// How a call is protected, and which Kerberos principal made it.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace rpc {

// What a mount's sec= chooses. AUTH_NONE counts as kSys. The others have the numbers of their
// RPCSEC_GSS services.
enum class Security : uint8_t { kSys, kKrb5, kKrb5i, kKrb5p };

inline constexpr std::array<std::string_view, 4> kSecurityNames{"sys", "krb5", "krb5i", "krb5p"};

constexpr std::string_view name_of(Security security) {
  return kSecurityNames[static_cast<size_t>(security)];
}

// A digest of a principal's name, the same in every run. Zero without Kerberos.
struct PrincipalId {
  explicit operator bool() const { return (high | low) != 0; }
  auto operator<=>(const PrincipalId&) const = default;

  uint64_t high = 0;
  uint64_t low = 0;
};

}  // namespace rpc
