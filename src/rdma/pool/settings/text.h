// Small helpers for reading settings.
#pragma once

#include <string>
#include <string_view>

namespace rdmapool::detail {

inline std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

// Removes the text up to `separator` from `rest`, and returns it.
inline std::string_view take_until(std::string_view& rest, char separator) {
  const std::string_view taken = rest.substr(0, rest.find(separator));
  rest.remove_prefix(taken.size() < rest.size() ? taken.size() + 1 : rest.size());
  return taken;
}

inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

// For messages: short, and with no control characters.
inline std::string quoted(std::string_view text) {
  constexpr size_t kLongestShown = 64;
  std::string shown = "\"";
  for (const char c : text.substr(0, kLongestShown)) shown += c >= ' ' && c <= '~' ? c : '?';
  return shown + (text.size() > kLongestShown ? "...\"" : "\"");
}

}  // namespace rdmapool::detail
