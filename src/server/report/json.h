// Only this folder includes the JSON library, which is slow to compile.
#pragma once

#include <nlohmann/json.hpp>

namespace server::report {

using Json = nlohmann::ordered_json;

// A path need not be UTF-8, and JSON must be.
inline std::string to_text(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace server::report
