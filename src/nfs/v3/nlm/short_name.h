// Names from the wire, at a size that the server can afford to keep for each lock.
#pragma once

#include <string>

namespace nfs::v3::nlm {

// The name itself, or a digest of it: either fits inside a std::string. Different names give
// different results.
std::string short_name_of(std::string_view name);

}  // namespace nfs::v3::nlm
