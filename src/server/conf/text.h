// Text as people type it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace server::conf {

// A file's bytes as UTF-8. None if they are not text.
std::optional<std::string> decode(std::string_view bytes);
// Removes the first line from `text`. Lines end with LF, CRLF or CR.
std::string_view take_line(std::string_view& text);

// The length of the space, tab or no-break space that `text` starts with, or 0.
size_t blank_prefix(std::string_view text);
std::string_view trim(std::string_view text);

// The length of the quoted string that `text` starts with: 0 if there is none, npos if it is not
// closed. Quotes are straight or curly, single or double, and there are no escapes.
size_t quoted_prefix(std::string_view text);
// Without its quotes, if all of it is one quoted string.
std::string_view unquote(std::string_view text);

// Splits at commas and blanks, and drops quotes.
std::vector<std::string_view> split_list(std::string_view text);
std::string join(std::span<const std::string> items, std::string_view separator = ", ");

// Lower case, with `_` for `-` and blanks.
std::string canonical_name(std::string_view name);

// The one of `candidates` that `word` is a likely slip for, or nothing.
std::string_view nearest(std::string_view word, std::span<const std::string_view> candidates);

}  // namespace server::conf
