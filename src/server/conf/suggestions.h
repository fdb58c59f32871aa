// What to write in place of a key that does not exist.
#pragma once

#include <span>
#include <string>

namespace server::conf {

// `key` is canonical, and `known` are its section's keys. Empty if nothing comes to mind. It never
// offers a key for the same value if that would then mean the opposite.
std::string suggest_for_key(std::string_view key, std::string_view value,
                            std::span<const std::string_view> known);

}  // namespace server::conf
