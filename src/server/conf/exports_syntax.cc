#include "server/conf/exports_syntax.h"

#include <charconv>
#include <utility>

#include "server/conf/text.h"

namespace server::conf {
namespace {

constexpr size_t kOctalEscapeBytes = 4;

// The byte that `text` starts with an escape for, like \040.
std::optional<char> octal_escape(std::string_view text) {
  if (!text.starts_with('\\') || text.size() < kOctalEscapeBytes) return std::nullopt;
  const char* const end = text.data() + kOctalEscapeBytes;
  uint8_t byte = 0;
  const auto [stop, status] = std::from_chars(text.data() + 1, end, byte, 8);
  if (status != std::errc() || stop != end) return std::nullopt;
  return static_cast<char>(byte);
}

bool is_continuation(std::string_view text) {
  return text.starts_with('\\') && trim(text.substr(1)).empty();
}

// Moves the word that `text` starts with to `line`. Quotes may open and close anywhere in it.
void take_word(std::string_view& text, unsigned number, ExportsLine& line) {
  std::string word;
  bool is_quoted = false;
  while (!text.empty() && (is_quoted || (blank_prefix(text) == 0 && !is_continuation(text)))) {
    const std::optional<char> escaped = octal_escape(text);
    if (text.starts_with('"')) {
      is_quoted = !is_quoted;
    } else {
      word += escaped.value_or(text.front());
    }
    text.remove_prefix(escaped ? kOctalEscapeBytes : 1);
  }
  if (is_quoted) line.problem = "a quote is not closed; add the closing quote";
  if (word.find('\0') != std::string::npos) line.problem = "no name can hold \\000; remove it";
  line.words.push_back({std::move(word), number});
}

// True if the next line continues this one. A comment starts only where a word could.
bool take_words(std::string_view text, unsigned number, ExportsLine& line) {
  while (line.problem.empty()) {
    while (const size_t blank = blank_prefix(text)) text.remove_prefix(blank);
    if (text.empty() || text.starts_with('#')) return false;
    if (is_continuation(text)) return true;
    take_word(text, number, line);
  }
  return false;
}

}  // namespace

std::vector<ExportsLine> read_exports_lines(std::string_view bytes) {
  const auto decoded = decode(bytes);
  if (!decoded) return {{{{"", 1}}, "this is not a text file; save it as UTF-8"}};
  std::vector<ExportsLine> lines;
  ExportsLine line;
  std::string_view text = *decoded;
  for (unsigned number = 1; !text.empty(); ++number) {
    const bool goes_on = take_words(take_line(text), number, line) && !text.empty();
    if (!goes_on && !line.words.empty()) lines.push_back(std::exchange(line, {}));
  }
  return lines;
}

}  // namespace server::conf
