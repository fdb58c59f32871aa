// Splitting text, without copying it.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

namespace io {

// Removes from `text` all up to its first `separator`, and gives that without the separator.
inline std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), part.size() + 1));
  return part;
}

// Leaves out empty ones and ".". `..` stays, since what it means depends on symbolic links.
inline std::vector<std::string_view> path_components(std::string_view path) {
  std::vector<std::string_view> components;
  while (!path.empty()) {
    const std::string_view part = take_until(path, '/');
    if (!part.empty() && part != ".") components.push_back(part);
  }
  return components;
}

}  // namespace io
