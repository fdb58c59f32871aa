#include "rpc/portmap/protocol.h"

#include <fmt/core.h>

#include <charconv>

namespace rpc::portmap {
namespace {

constexpr size_t kMaxFieldBytes = 255;

// Takes ".N" off the end of `text`.
std::optional<uint8_t> take_last_number(std::string_view& text) {
  const size_t dot = text.rfind('.');
  if (dot == std::string_view::npos) return std::nullopt;
  uint8_t number = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data() + dot + 1, end, number);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  text = text.substr(0, dot);
  return number;
}

}  // namespace

void encode(XdrWriter& out, const Entry& entry) {
  out.u32(entry.program);
  out.u32(entry.version);
  out.string(entry.netid);
  out.string(entry.address);
  out.string(entry.owner);
}

Entry decode_entry(XdrReader& in) {
  Entry entry;
  entry.program = in.u32();
  entry.version = in.u32();
  entry.netid = in.string(kMaxFieldBytes);
  entry.address = in.string(kMaxFieldBytes);
  entry.owner = in.string(kMaxFieldBytes);
  return entry;
}

std::string netid_of(int family, bool datagram) {
  return std::string(datagram ? "udp" : "tcp") + (family == AF_INET6 ? "6" : "");
}

bool is_datagram(const Entry& entry) { return entry.netid.starts_with("udp"); }

std::string universal_address(const io::Address& address) {
  const std::string host = address.host_text();
  // An IPv6 scope means nothing to another host.
  return fmt::format("{}.{}.{}", host.substr(0, host.find('%')), address.port() >> 8,
                     address.port() & 0xff);
}

std::optional<io::Address> parse_universal_address(std::string_view text) {
  const auto low = take_last_number(text);
  const auto high = take_last_number(text);
  if (!low || !high) return std::nullopt;
  return io::Address::parse(text, static_cast<uint16_t>(*high << 8 | *low));
}

io::Address wildcard_address(int family, uint16_t port) {
  return *io::Address::parse(family == AF_INET6 ? "::" : "0.0.0.0", port);
}

io::Address loopback_address(int family, uint16_t port) {
  return *io::Address::parse(family == AF_INET6 ? "::1" : "127.0.0.1", port);
}

}  // namespace rpc::portmap
