#include "server/conf/text.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <utility>

namespace server::conf {
namespace {

// With the no-break, narrow no-break and zero-width spaces that come with text from web pages.
constexpr std::array<std::string_view, 6> kBlanks{" ", "\t", "\f", "\u00a0", "\u202f", "\u200b"};

constexpr std::string_view kByteOrderMark = "\ufeff";

struct QuotePair {
  std::string_view open;
  std::string_view close;
};
constexpr std::array<QuotePair, 4> kQuotes{
    {{"\"", "\""}, {"'", "'"}, {"\u201c", "\u201d"}, {"\u2018", "\u2019"}}};

const QuotePair* opening_quote(std::string_view text) {
  for (const QuotePair& quotes : kQuotes) {
    if (text.starts_with(quotes.open)) return &quotes;
  }
  return nullptr;
}

size_t blank_suffix(std::string_view text) {
  for (const std::string_view blank : kBlanks) {
    if (text.ends_with(blank)) return blank.size();
  }
  return 0;
}

size_t separator_prefix(std::string_view text) {
  return text.starts_with(',') ? 1 : blank_prefix(text);
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

std::optional<std::string> from_utf16(std::string bytes) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::nullopt;
  std::string text(2 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  size_t from_left = bytes.size();
  size_t to_left = text.size();
  const bool converted = iconv(converter, &from, &from_left, &to, &to_left) != SIZE_MAX;
  iconv_close(converter);
  if (!converted) return std::nullopt;
  text.resize(text.size() - to_left);
  return text;
}

}  // namespace

std::optional<std::string> decode(std::string_view bytes) {
  const bool is_utf16 = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
  auto text = is_utf16 ? from_utf16(std::string(bytes)) : std::string(bytes);
  if (!text || text->find('\0') != std::string::npos) return std::nullopt;
  if (text->ends_with('\x1a')) text->pop_back();  // The end-of-file mark of DOS.
  return text;
}

// Files that were joined have byte-order marks in the middle.
std::string_view take_line(std::string_view& text) {
  std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
  while (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  return line;
}

size_t blank_prefix(std::string_view text) {
  for (const std::string_view blank : kBlanks) {
    if (text.starts_with(blank)) return blank.size();
  }
  return 0;
}

std::string_view trim(std::string_view text) {
  while (const size_t length = blank_prefix(text)) text.remove_prefix(length);
  while (const size_t length = blank_suffix(text)) text.remove_suffix(length);
  return text;
}

size_t quoted_prefix(std::string_view text) {
  const QuotePair* quotes = opening_quote(text);
  if (quotes == nullptr) return 0;
  const size_t close = text.find(quotes->close, quotes->open.size());
  return close == std::string_view::npos ? close : close + quotes->close.size();
}

std::string_view unquote(std::string_view text) {
  if (text.empty() || quoted_prefix(text) != text.size()) return text;
  const QuotePair* quotes = opening_quote(text);
  text.remove_prefix(quotes->open.size());
  text.remove_suffix(quotes->close.size());
  return text;
}

std::vector<std::string_view> split_list(std::string_view text) {
  std::vector<std::string_view> items;
  while (!text.empty()) {
    size_t length = 0;
    while (length < text.size() && separator_prefix(text.substr(length)) == 0) ++length;
    if (length > 0) items.push_back(unquote(text.substr(0, length)));
    text.remove_prefix(length + separator_prefix(text.substr(length)));
  }
  return items;
}

std::string join(std::span<const std::string> items, std::string_view separator) {
  std::string result;
  for (const std::string& item : items) {
    if (&item != items.data()) result += separator;
    result += item;
  }
  return result;
}

std::string canonical_name(std::string_view name) {
  std::string result(trim(name));
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
    if (letter == '-' || letter == ' ' || letter == '\t') letter = '_';
  }
  return result;
}

std::string_view nearest(std::string_view word, std::span<const std::string_view> candidates) {
  constexpr size_t kLongestWord = 64;
  if (word.size() > kLongestWord) return {};
  std::string_view best;
  size_t best_distance = word.size() / 3 + 2;
  for (const std::string_view candidate : candidates) {
    const size_t distance = edit_distance(word, candidate);
    if (distance < best_distance && distance < word.size()) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

}  // namespace server::conf
