// The values that name hosts and networks.
#include <algorithm>
#include <bit>
#include <cctype>

#include "server/conf/text.h"
#include "server/conf/values.h"

namespace server::conf {
namespace {

using nfs::access::ClientKind;
constexpr unsigned kHostBits = 128;
constexpr unsigned kIpv4Bits = 32;

bool has(std::string_view text, std::string_view any_of) {
  return text.find_first_of(any_of) != std::string_view::npos;
}

std::string_view without_brackets(std::string_view host) {
  return host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host;
}

// A name does not end in a number, so a mistyped address is never sent to the resolver.
bool is_host_name(std::string_view text) {
  if (text.ends_with('.')) text.remove_suffix(1);
  const std::string_view last_label = text.substr(text.rfind('.') + 1);
  const auto is_name_letter = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
  };
  return std::all_of(text.begin(), text.end(), is_name_letter) && !text.starts_with("0x") &&
         last_label.find_first_not_of("0123456789-") != std::string_view::npos;
}

io::Error not_a_host(std::string_view text) {
  const char* fix = "write it like 192.0.2.1, 2001:db8::1 or host.example.net";
  if (has(text, "*?")) fix = "patterns match only names, so write a network like 192.0.2.0/24";
  if (has(text, ";")) fix = "separate entries with commas, and put a space before a comment";
  return invalid(fmt::format("'{}' is not an address or a host name; {}", text, fix));
}

io::Result<std::vector<io::Address>> addresses_of(std::string_view host, const Resolver& resolve) {
  if (const auto address = io::Address::parse(without_brackets(host))) return std::vector{*address};
  if (!is_host_name(host)) return not_a_host(host);
  auto found = resolve(host);
  if (found) return found;
  return invalid(
      fmt::format("{}; correct the name, or write its address", found.error().message()));
}

// `text` is a number of bits or an IPv4 netmask.
io::Result<unsigned> prefix_bits_of(std::string_view text, bool is_ipv4) {
  const unsigned width = is_ipv4 ? kIpv4Bits : kHostBits;
  const auto netmask = io::Address::parse(text);
  if (is_ipv4 && netmask && netmask->family() == AF_INET) {
    const uint32_t bits =
        ntohl(reinterpret_cast<const sockaddr_in*>(netmask->raw())->sin_addr.s_addr);
    if (std::countl_one(bits) == std::popcount(bits)) {
      return kHostBits - width + std::popcount(bits);
    }
  } else if (const auto bits = parse_number(text, 0, width)) {
    return kHostBits - width + static_cast<unsigned>(*bits);
  }
  return invalid(fmt::format("'/{}' is not a prefix; write /0 to /{}{}", text, width,
                             is_ipv4 ? ", or a netmask like /255.255.255.0" : ""));
}

io::Result<void> add_network(nfs::access::ClientList& list, std::string_view text) {
  const size_t slash = text.find('/');
  const std::string_view host = without_brackets(text.substr(0, slash));
  const auto address = io::Address::parse(host);
  if (!address) {
    return invalid(fmt::format("'{}' is not a network; write it like 192.0.2.0/24", text));
  }
  const bool is_ipv4 = !has(host, ":");
  const auto bits = prefix_bits_of(text.substr(slash + 1), is_ipv4);
  if (!bits) return bits.error();
  list.spelling.push_back(fmt::format("{}/{}",
                                      is_ipv4 ? address->host_text() : canonical_name(host),
                                      *bits - (is_ipv4 ? kHostBits - kIpv4Bits : 0)));
  list.networks.push_back({nfs::access::masked(address->host(), *bits), *bits, ClientKind::kNetwork,
                           list.spelling.back()});
  return {};
}

bool is_written_with(std::string_view text, std::string_view marks) {
  return std::all_of(text.begin(), text.end(), [marks](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || has(marks, {&letter, 1});
  });
}

bool is_host_group(std::string_view text) {
  if (text.starts_with('@')) return text.size() > 1 && is_written_with(text.substr(1), "-_.+");
  return has(text, "*?[") && is_written_with(text, "-_.*?[]!^") && !is_address_pattern(text) &&
         std::count(text.begin(), text.end(), '[') == std::count(text.begin(), text.end(), ']');
}

// A name that gives no address is left to be tried again.
io::Result<void> add_host(nfs::access::ClientList& list, std::string_view text,
                          const Resolver& resolve) {
  const auto address = io::Address::parse(without_brackets(text));
  if (!address && !is_host_name(text)) return not_a_host(text);
  const auto addresses = address ? std::vector{*address} : resolve(text);
  if (!addresses) {
    list.unresolved.push_back({std::string(text), addresses.error().code() == EAGAIN});
    return {};
  }
  for (const io::Address& one : *addresses) {
    if (!one.is_wildcard() && !one.host_text().starts_with("255.")) {
      list.networks.push_back({one.host(), kHostBits, ClientKind::kHost, std::string(text)});
    } else if (address) {
      return invalid(fmt::format(
          "no client has the address {}; write * for everybody, or address/netmask", text));
    }
  }
  return {};
}

}  // namespace

bool is_address_pattern(std::string_view text) {
  return has(text, "*?[") && has(text, ".") && has(text.substr(0, 1), "0123456789") &&
         text.find_first_not_of("0123456789.-*?[]") == std::string_view::npos;
}

io::Result<void> add_client(nfs::access::ClientList& list, std::string_view text,
                            const Resolver& resolve) {
  if (has(text, "()")) {
    return invalid(
        fmt::format("'{}' has options as in /etc/exports; list only hosts and set read_only and "
                    "squash as keys, or name such a file with exports_file in [server]",
                    text));
  }
  if (has(text, ";")) return not_a_host(text);
  if (has(text, "/")) return add_network(list, text);
  if (text == "*") {
    list.networks.push_back({{}, 0, ClientKind::kEverybody, "*"});
  } else if (canonical_name(text) == "this_machine") {
    list.this_machine = true;
    return {};
  } else if (is_host_group(text)) {
    list.groups.emplace(text);
  } else if (auto added = add_host(list, text, resolve); !added) {
    return added;
  }
  list.spelling.emplace_back(text);
  return {};
}

io::Result<Listen> parse_listen(std::string_view text, const Resolver& resolve) {
  Listen listen{.addresses = {}, .spelling = {}};
  const auto items = split_list(text);
  if (items.empty()) return not_a_host(text);
  for (const std::string_view item : items) {
    listen.spelling.emplace_back(item);
    if (item == "*") {
      listen.everywhere = true;
      continue;
    }
    if (std::count(item.begin(), item.end(), ':') == 1 || item.find("]:") != item.npos) {
      return invalid(fmt::format("'{}' has a port; set that in tcp_port or rdma_port", item));
    }
    const auto addresses = addresses_of(item, resolve);
    if (!addresses) return addresses.error();
    for (const io::Address& address : *addresses) {
      if (std::count(listen.addresses.begin(), listen.addresses.end(), address) == 0) {
        listen.addresses.push_back(address);
      }
    }
  }
  const std::vector<io::Address> named = listen.addresses;
  std::erase_if(listen.addresses, [&](const io::Address& address) {
    const auto covers = [&](const io::Address& other) {
      return other.is_wildcard() && other.family() == address.family() && other != address;
    };
    return listen.everywhere || std::any_of(named.begin(), named.end(), covers);
  });
  return listen;
}

io::Result<nfs::access::ClientList> parse_clients(std::string_view text, const Resolver& resolve) {
  nfs::access::ClientList list{.this_machine = false};
  const auto items = split_list(text);
  if (items.empty()) return not_a_host(text);
  for (const std::string_view item : items) {
    if (const auto added = add_client(list, item, resolve); !added) return added.error();
  }
  return list;
}

io::Result<nfs::proxy::Target> parse_host_and_port(std::string_view text, uint16_t default_port) {
  if (has(text, "/")) {
    return invalid(fmt::format("'{}' has a path or a scheme; write only host or host:port", text));
  }
  nfs::proxy::Target result{.port = default_port};
  std::string_view host = text;
  const size_t colon = text.rfind(':');
  if (colon != text.npos && (text.find(':') == colon || text.substr(0, colon).ends_with(']'))) {
    const auto port = parse_number(text.substr(colon + 1), 0, UINT16_MAX);
    if (!port) return invalid(fmt::format("the port {}", port.error().message()));
    result.port = static_cast<uint16_t>(*port);
    host = text.substr(0, colon);
  }
  result.host = without_brackets(host);
  if (!io::Address::parse(result.host) && !is_host_name(result.host)) return not_a_host(host);
  return result;
}

}  // namespace server::conf
