// The lines and words of an exports(5) file. It knows no option.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace server::conf {

struct ExportsWord {
  std::string text;  // Without its quotes, and with octal escapes replaced.
  unsigned line = 0;
};

// With its continuations.
struct ExportsLine {
  std::vector<ExportsWord> words;  // At least one.
  std::string problem;             // Unless it is empty, what is wrong with the last word.
};

// Leaves out blank lines and comments.
std::vector<ExportsLine> read_exports_lines(std::string_view bytes);

}  // namespace server::conf
