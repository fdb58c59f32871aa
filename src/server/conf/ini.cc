#include "server/conf/ini.h"

#include <fmt/core.h>

#include "server/conf/text.h"

namespace server::conf {
namespace {

using LineKind = IniLine::Kind;
constexpr size_t kNowhere = std::string_view::npos;

bool starts_comment(std::string_view text) {
  return text.starts_with('#') || text.starts_with(';');
}

// Comments and quotes begin only where a word does, so /srv/c# and /srv/it's are whole.
std::string_view without_comment(std::string_view line) {
  bool after_blank = true;
  bool after_equals = false;
  for (size_t at = 0; at < line.size();) {
    const std::string_view rest = line.substr(at);
    if (after_blank && starts_comment(rest)) return trim(line.substr(0, at));
    const size_t quoted = after_blank || after_equals ? quoted_prefix(rest) : 0;
    const size_t length = quoted != 0 && quoted != kNowhere ? quoted : blank_prefix(rest);
    after_blank = length > 0;
    after_equals = rest.starts_with('=');
    at += std::max<size_t>(length, 1);
  }
  return trim(line);
}

size_t first_blank(std::string_view text) {
  size_t at = 0;
  while (at < text.size() && blank_prefix(text.substr(at)) == 0) ++at;
  return at;
}

IniLine bad(LineKind kind, std::string problem) {
  return {.kind = kind, .value = std::move(problem)};
}

IniLine read_section(std::string_view line) {
  const size_t close = line.rfind(']');
  if (close == kNowhere) {
    return bad(LineKind::kBadSection, fmt::format("'{}' is not closed; end it with ]", line));
  }
  const std::string_view after = trim(line.substr(close + 1));
  if (!after.empty() && !starts_comment(after)) {
    return bad(LineKind::kBadSection,
               fmt::format("'{}' follows the section's name; put it on a line of its own", after));
  }
  const std::string_view inside = trim(line.substr(1, close - 1));
  const size_t name_end = std::min(first_blank(inside), inside.find_first_of("/\""));
  return {.kind = LineKind::kSection,
          .name = canonical_name(inside.substr(0, name_end)),
          .value = std::string(unquote(trim(inside.substr(name_end))))};
}

IniLine read_setting(std::string_view line) {
  if (line.starts_with('/') || line.starts_with("\"/")) {
    return bad(
        LineKind::kBadLine,
        fmt::format("'{}' is a line as in /etc/exports; keep it in such a file and name that "
                    "with exports_file in [server], or write [export /name] with path and "
                    "clients",
                    line));
  }
  const size_t equals = line.find('=');
  if (equals == kNowhere || equals == 0) {
    return bad(LineKind::kBadLine,
               fmt::format("cannot read '{}'; write key = value, [section] or # comment", line));
  }
  const std::string_view value = trim(line.substr(equals + 1));
  if (quoted_prefix(value) == kNowhere) {
    return bad(LineKind::kBadLine,
               fmt::format("the quote in {} is not closed; add the closing quote", value));
  }
  return {.kind = LineKind::kSetting,
          .name = canonical_name(line.substr(0, equals)),
          .value = std::string(unquote(value))};
}

}  // namespace

std::vector<IniLine> read_ini(std::string_view bytes) {
  const auto decoded = decode(bytes);
  if (!decoded) return {{.number = 1, .value = "this is not a text file; save it as UTF-8"}};
  std::vector<IniLine> lines;
  std::string_view text = *decoded;
  for (unsigned number = 1; !text.empty(); ++number) {
    const unsigned first_number = number;
    std::string line(without_comment(take_line(text)));
    for (; line.ends_with('\\') && !text.empty(); ++number) {
      line.back() = ' ';
      line += without_comment(take_line(text));
    }
    if (line.empty()) continue;
    lines.push_back(line.starts_with('[') ? read_section(line) : read_setting(line));
    lines.back().number = first_number;
  }
  return lines;
}

}  // namespace server::conf
