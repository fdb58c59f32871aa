// The `sec` key: a list such as "krb5p, sys:ro".
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/result.h"
#include "nfs/access/export_policy.h"

namespace server::conf {

// Takes exports(5)'s "unix" for "sys" too.
std::optional<rpc::Security> security_named(std::string_view name);

// Colons may separate flavors, as in exports(5). An option is for the flavor before it.
io::Result<std::vector<nfs::access::Flavor>> parse_flavors(std::string_view text);
std::vector<std::string> words_of(const std::vector<nfs::access::Flavor>& flavors);

}  // namespace server::conf
