// The portmap and rpcbind protocols (RFC 1833).
#pragma once

#include <optional>
#include <string>

#include "io/address.h"
#include "rpc/wire/header.h"

namespace rpc::portmap {

inline constexpr uint32_t kProgram = 100000;
inline constexpr uint32_t kPortmapVersion = 2;
inline constexpr uint32_t kRpcbindVersion = 3;
inline constexpr uint32_t kNewestVersion = 4;

enum class Operation : uint32_t {
  kNull = 0,
  kSet = 1,
  kUnset = 2,
  kGet = 3,  // GETPORT, or GETADDR.
  kDump = 4,
  kCallIt = 5,
  kGetTime = 6,
  kGetExactVersion = 9,
};

constexpr Procedure procedure_of(Operation operation, uint32_t version = kRpcbindVersion) {
  return {kProgram, version, static_cast<uint32_t>(operation)};
}

// The `rpcb` structure.
struct Entry {
  uint32_t program = 0;
  uint32_t version = 0;
  std::string netid;
  std::string address;  // A universal address.
  std::string owner;
};

void encode(XdrWriter& out, const Entry& entry);
Entry decode_entry(XdrReader& in);

// "tcp", "udp", "tcp6" or "udp6".
std::string netid_of(int family, bool datagram);
bool is_datagram(const Entry& entry);

// 192.0.2.1.8.1 is port 2049 of 192.0.2.1 (RFC 5665).
std::string universal_address(const io::Address& address);
std::optional<io::Address> parse_universal_address(std::string_view text);

io::Address wildcard_address(int family, uint16_t port);
io::Address loopback_address(int family, uint16_t port);

}  // namespace rpc::portmap
