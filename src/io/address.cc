#include "io/address.h"

#include <fmt/core.h>
#include <netdb.h>

#include <cstring>
#include <memory>

namespace io {
namespace {

constexpr size_t kMappedPrefixBytes = 12;

Result<std::vector<Address>> look_up(std::string_view host, uint16_t port, int flags) {
  // No AI_ADDRCONFIG: it refuses 127.0.0.1 on a host that has only loopback.
  const addrinfo hints{.ai_flags = flags, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int status = host.find('\0') == std::string_view::npos
                         ? getaddrinfo(std::string(host).c_str(), nullptr, &hints, &first)
                         : EAI_NONAME;
  if (status != 0) {
    return Error(status == EAI_AGAIN ? EAGAIN : EHOSTUNREACH,
                 fmt::format("cannot resolve '{}': {}", host, gai_strerror(status)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  std::vector<Address> addresses;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    addresses.push_back(Address(entry->ai_addr).with_port(port));
  }
  return addresses;
}

}  // namespace

Address::Address(const sockaddr* address) {
  if (address->sa_family == AF_INET) std::memcpy(&storage_.v4, address, sizeof storage_.v4);
  if (address->sa_family != AF_INET6) return;
  sockaddr_in6 v6{};
  std::memcpy(&v6, address, sizeof v6);
  if (IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr)) {
    storage_.v4 = {.sin_family = AF_INET, .sin_port = v6.sin6_port};
    std::memcpy(&storage_.v4.sin_addr, &v6.sin6_addr.s6_addr[kMappedPrefixBytes], sizeof(in_addr));
  } else {
    storage_.v6 = v6;
  }
}

std::optional<Address> Address::parse(std::string_view host, uint16_t port) {
  auto addresses = look_up(host, port, AI_NUMERICHOST);
  if (!addresses) return std::nullopt;
  // The C library also takes "10.1" and the octal "010.0.0.1", which nobody means.
  const Address& address = addresses->front();
  if (host.find(':') == std::string_view::npos && address.host_text() != host) return std::nullopt;
  return address;
}

Result<std::vector<Address>> Address::resolve(std::string_view host, uint16_t port) {
  return look_up(host, port, 0);
}

socklen_t Address::raw_size() const {
  return family() == AF_INET ? sizeof storage_.v4 : sizeof storage_.v6;
}

Host Address::host() const {
  Host host{};
  if (family() == AF_INET) {
    host[kMappedPrefixBytes - 2] = host[kMappedPrefixBytes - 1] = 0xff;
    std::memcpy(&host[kMappedPrefixBytes], &storage_.v4.sin_addr, sizeof(in_addr));
  } else {
    std::memcpy(host.data(), &storage_.v6.sin6_addr, host.size());
  }
  return host;
}

uint16_t Address::port() const {
  return ntohs(family() == AF_INET ? storage_.v4.sin_port : storage_.v6.sin6_port);
}

Address Address::with_port(uint16_t port) const {
  Address result = *this;
  (family() == AF_INET ? result.storage_.v4.sin_port : result.storage_.v6.sin6_port) = htons(port);
  return result;
}

bool Address::is_loopback() const {
  if (family() == AF_INET) return host()[kMappedPrefixBytes] == IN_LOOPBACKNET;
  return IN6_IS_ADDR_LOOPBACK(&storage_.v6.sin6_addr);
}

bool Address::is_wildcard() const {
  if (family() == AF_INET) return storage_.v4.sin_addr.s_addr == INADDR_ANY;
  return IN6_IS_ADDR_UNSPECIFIED(&storage_.v6.sin6_addr);
}

std::string Address::host_text() const {
  std::array<char, NI_MAXHOST> text{};
  if (getnameinfo(raw(), raw_size(), text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) != 0) {
    return "unknown";
  }
  return text.data();
}

std::string Address::text() const {
  if (family() == AF_INET6) return fmt::format("[{}]:{}", host_text(), port());
  return fmt::format("{}:{}", host_text(), port());
}

}  // namespace io
