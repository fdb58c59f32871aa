// The conf file's syntax: lines, sections, comments and quotes. It knows no key.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace server::conf {

struct IniLine {
  enum class Kind : uint8_t { kSection, kSetting, kBadSection, kBadLine };

  Kind kind = Kind::kBadLine;
  unsigned number = 0;
  std::string name;  // Canonical. Empty in a bad line.
  // A setting's value, what follows a section's name, or what is wrong and how to fix it.
  std::string value;
};

// Leaves out blank lines and comments.
std::vector<IniLine> read_ini(std::string_view bytes);

}  // namespace server::conf
