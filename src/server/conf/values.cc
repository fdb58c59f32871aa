#include "server/conf/values.h"

#include <charconv>

#include "io/text.h"
#include "server/conf/text.h"

namespace server::conf {
namespace {

std::string tidy_path(std::string_view path) {
  std::string result;
  for (const std::string_view part : io::path_components(path)) result.append("/").append(part);
  return result.empty() ? "/" : result;
}

}  // namespace

io::Error invalid(std::string problem) { return {EINVAL, std::move(problem)}; }

io::Result<bool> parse_boolean(std::string_view text) {
  const std::string word = canonical_name(text);
  for (const std::string_view yes : {"yes", "y", "on", "true", "t", "1"}) {
    if (word == yes) return true;
  }
  for (const std::string_view no : {"no", "n", "off", "false", "f", "0"}) {
    if (word == no) return false;
  }
  return invalid(fmt::format("'{}' is neither yes nor no; write one of those", text));
}

io::Result<std::string> parse_upstream_name(std::string_view text) {
  constexpr size_t kLongestName = 64;
  std::string name(text);
  for (char& letter : name) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  if (name.size() <= kLongestName &&
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") == std::string::npos) {
    return name;
  }
  return invalid(fmt::format(
      "'{}' cannot name an upstream; use up to {} letters, digits, dots, - and _, as in "
      "[upstream nas1]",
      text, kLongestName));
}

io::Result<Versions> parse_versions(std::string_view text) {
  Versions versions{false, false, false};
  for (std::string_view item : split_list(text)) {
    if (item.starts_with('v') || item.starts_with('V')) item.remove_prefix(1);
    if (item != "3" && item != "4" && item != "4.1" && item != "4.2") {
      return invalid(fmt::format("version '{}' is not served; write any of 3, 4.1 and 4.2", item));
    }
    versions.v3 |= item == "3";
    versions.v4_1 |= item == "4" || item == "4.1";
    versions.v4_2 |= item == "4" || item == "4.2";
  }
  if (versions.v3 || versions.has_4()) return versions;
  return invalid("no version is named; write any of 3, 4.1 and 4.2");
}

io::Result<uint64_t> parse_number(std::string_view text, uint64_t least, uint64_t most) {
  const std::string_view digits = text.starts_with('+') ? text.substr(1) : text;
  const char* const end = digits.end();
  uint64_t number = 0;
  const auto [stop, status] = std::from_chars(digits.begin(), end, number);
  if (status == std::errc::invalid_argument || stop != end) {
    return invalid(fmt::format(
        "'{}' is not a whole number; write one from {} to {}, in digits only", text, least, most));
  }
  if (status != std::errc() || number < least || number > most) {
    return invalid(
        fmt::format("{} is out of range; write a number from {} to {}", text, least, most));
  }
  return number;
}

// The id with all bits set, which is -1, means "no change" to the kernel.
io::Result<uint32_t> parse_id(std::string_view text) {
  if (!text.starts_with('-')) {
    const auto id = parse_number(text, 0, UINT32_MAX - 1);
    if (!id) return id.error();
    return static_cast<uint32_t>(*id);
  }
  const auto below_zero = parse_number(text.substr(1), 2, uint64_t{INT32_MAX} + 1);
  if (below_zero) return static_cast<uint32_t>(-*below_zero);
  return invalid(fmt::format(
      "no user or group has the id {}; write one like 65534, or -2 for 4294967294", text));
}

io::Result<std::string> parse_path(std::string_view text, std::string_view base) {
  if (text.starts_with('~') || text.starts_with('$')) {
    return invalid(fmt::format("'{}' is not expanded; write the full path", text));
  }
  return tidy_path(text.starts_with('/') ? std::string(text) : fmt::format("{}/{}", base, text));
}

io::Result<std::string> parse_export_name(std::string_view text) {
  constexpr size_t kLongestMountPath = 1024;  // MNTPATHLEN in RFC 1813.
  if (!text.starts_with('/')) {
    return invalid(fmt::format(
        "an export's name is the path that clients mount, and starts with /; write [export /{}]",
        text.empty() ? "data" : text));
  }
  std::string name = tidy_path(text);
  if ((name + "/").find("/../") != std::string::npos || name.size() > kLongestMountPath) {
    return invalid(fmt::format("clients could not mount '{}'; use at most {} bytes, and no '..'",
                               text, kLongestMountPath));
  }
  return name;
}

}  // namespace server::conf
