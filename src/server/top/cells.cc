#include "server/top/cells.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cwchar>
#include <cwctype>
#include <vector>

namespace server::top {
namespace {

constexpr std::string_view kGap = "..";

struct Glyph {
  std::string text;
  size_t columns;
};

// These are printable to the C library, but hide or reorder the text around them.
bool is_invisible(wchar_t letter) {
  return letter == 0xad || letter == 0x61c || (letter >= 0x200b && letter <= 0x200f) ||
         (letter >= 0x2028 && letter <= 0x202e) || (letter >= 0x2060 && letter <= 0x206f) ||
         letter == 0xfeff;
}

std::vector<Glyph> glyphs_of(std::string_view raw) {
  std::vector<Glyph> glyphs;
  while (!raw.empty()) {
    wchar_t letter = 0;
    std::mbstate_t state{};
    size_t bytes = std::mbrtowc(&letter, raw.data(), raw.size(), &state);
    const bool is_plain =
        bytes > 0 && bytes <= raw.size() && std::iswprint(letter) != 0 && !is_invisible(letter);
    const int columns = is_plain ? wcwidth(letter) : -1;
    if (columns > 0) {
      glyphs.push_back({std::string(raw.substr(0, bytes)), static_cast<size_t>(columns)});
    } else if (columns == 0 && !glyphs.empty()) {
      glyphs.back().text += raw.substr(0, bytes);  // An accent stays with its letter.
    } else {
      glyphs.push_back({fmt::format("\\x{:02x}", static_cast<unsigned char>(raw[0])), 4});
      bytes = 1;
    }
    raw.remove_prefix(bytes);
  }
  return glyphs;
}

std::string scaled(double number, double step, std::string_view units) {
  if (number < 999.5) return fmt::format("{:.0f}", number);
  for (number /= step; number >= 999.5 && units.size() > 1; number /= step) units.remove_prefix(1);
  const int decimals = number < 9.995 ? 2 : number < 99.95 ? 1 : 0;
  return fmt::format("{:.{}f}{}", number, decimals, units.front());
}

}  // namespace

std::string cell(std::string_view raw, size_t columns) {
  const std::vector<Glyph> glyphs = glyphs_of(raw);
  size_t whole = 0;
  for (const Glyph& glyph : glyphs) whole += glyph.columns;
  const std::string_view gap = whole > columns ? kGap.substr(0, columns) : "";
  const size_t room = columns - gap.size();
  size_t used = 0;
  std::string start;
  auto first = glyphs.begin();
  for (; first != glyphs.end() && used + first->columns <= room / 3; ++first) {
    start += first->text;
    used += first->columns;
  }
  std::string end;
  for (auto last = glyphs.end(); last != first && used + (last - 1)->columns <= room; --last) {
    end.insert(0, (last - 1)->text);
    used += (last - 1)->columns;
  }
  return start + std::string(gap) + end + std::string(room - used, ' ');
}

std::string short_count(double count) {
  return count > 0 && count < 9.95 ? fmt::format("{:.1f}", count) : scaled(count, 1000, "kMGTPE");
}

std::string short_size(double bytes) { return scaled(bytes, 1024, "KMGTPE"); }

std::string short_time(double seconds) {
  constexpr double kMinute = 60;
  constexpr double kHour = 60 * kMinute;
  constexpr double kDay = 24 * kHour;
  if (seconds < 999.5e-6) return fmt::format("{:.0f}us", seconds * 1e6);
  if (seconds < 99.95e-3) return fmt::format("{:.1f}ms", seconds * 1e3);
  if (seconds < 999.5e-3) return fmt::format("{:.0f}ms", seconds * 1e3);
  if (seconds < 2 * kMinute) return fmt::format("{:.1f}s", seconds);
  if (seconds < 2 * kHour) return fmt::format("{:.0f}min", seconds / kMinute);
  if (seconds < 2 * kDay) return fmt::format("{:.0f}h", seconds / kHour);
  return fmt::format("{:.0f}d", seconds / kDay);
}

std::string bar(double fraction, size_t columns) {
  const auto filled = static_cast<size_t>(
      std::lround(std::clamp(fraction, 0.0, 1.0) * static_cast<double>(columns)));
  return std::string(filled, '#') + std::string(columns - filled, '.');
}

}  // namespace server::top
