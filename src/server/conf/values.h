// Reads single values. An error gives the cause and the likely fix, but not the key.
#pragma once

#include <functional>

#include "server/conf/config.h"

namespace server::conf {

// Gives a host name's addresses. It may block.
using Resolver = std::function<io::Result<std::vector<io::Address>>(std::string_view name)>;

io::Error invalid(std::string problem);

io::Result<bool> parse_boolean(std::string_view text);
io::Result<uint64_t> parse_number(std::string_view text, uint64_t least, uint64_t most);
// A user or a group. As in exports(5), a negative one counts down from 2^32.
io::Result<uint32_t> parse_id(std::string_view text);
// Absolute, with no `.` and no doubled or final slash. A relative path starts at `base`.
io::Result<std::string> parse_path(std::string_view text, std::string_view base);
io::Result<std::string> parse_export_name(std::string_view text);
// In lower case. It may be empty.
io::Result<std::string> parse_upstream_name(std::string_view text);
io::Result<Versions> parse_versions(std::string_view text);

io::Result<Listen> parse_listen(std::string_view text, const Resolver& resolve);
// One entry. A host name that cannot be resolved is no error, and goes to `list.unresolved`.
io::Result<void> add_client(nfs::access::ClientList& list, std::string_view text,
                            const Resolver& resolve);
// Like 192.0.2.*, which no host's name matches.
bool is_address_pattern(std::string_view text);
io::Result<nfs::access::ClientList> parse_clients(std::string_view text, const Resolver& resolve);
// host, host:port, 2001:db8::1 or [2001:db8::1]:port.
io::Result<nfs::proxy::Target> parse_host_and_port(std::string_view text, uint16_t default_port);

}  // namespace server::conf
