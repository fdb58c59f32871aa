// IPv4 and IPv6 socket addresses.
#pragma once

#include <netinet/in.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/result.h"

namespace io {

// A host's address in IPv6 form, IPv4 as ::ffff:a.b.c.d, for comparing and as a key.
using Host = std::array<uint8_t, 16>;

class Address {
 public:
  Address() = default;
  // An IPv4 address that came through an IPv6 socket becomes plain IPv4.
  explicit Address(const sockaddr* address);

  // A numeric address only, so it never blocks.
  static std::optional<Address> parse(std::string_view host, uint16_t port = 0);
  // Also host names, so it may block: call it through offload() on a loop that serves.
  // EAGAIN if no name server answers.
  static Result<std::vector<Address>> resolve(std::string_view host, uint16_t port = 0);

  int family() const { return storage_.any.sa_family; }
  const sockaddr* raw() const { return &storage_.any; }
  socklen_t raw_size() const;

  Host host() const;
  uint16_t port() const;
  Address with_port(uint16_t port) const;
  bool is_loopback() const;
  bool is_wildcard() const;

  std::string host_text() const;  // 192.0.2.1 or 2001:db8::1
  std::string text() const;       // 192.0.2.1:2049 or [2001:db8::1]:2049

  bool operator==(const Address& other) const {
    return host() == other.host() && port() == other.port();
  }

 private:
  union {
    sockaddr_in6 v6;
    sockaddr_in v4;
    sockaddr any;
  } storage_{};
};

}  // namespace io
