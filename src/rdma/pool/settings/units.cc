// Sizes and durations as people write them.
#include <rdmapool/settings.h>

#include <algorithm>
#include <cerrno>
#include <limits>

#include "rdma/pool/settings/text.h"

namespace rdmapool {
namespace {

struct Unit {
  std::string_view name;
  uint64_t factor;
};

constexpr uint64_t kKibi = uint64_t{1} << 10;
constexpr uint64_t kMebi = uint64_t{1} << 20;
constexpr uint64_t kGibi = uint64_t{1} << 30;
constexpr uint64_t kTebi = uint64_t{1} << 40;

constexpr Unit kSizeUnits[] = {
    {"", 1},        {"b", 1},      {"k", kKibi},   {"kb", kKibi},  {"kib", kKibi},
    {"m", kMebi},   {"mb", kMebi}, {"mib", kMebi}, {"g", kGibi},   {"gb", kGibi},
    {"gib", kGibi}, {"t", kTebi},  {"tb", kTebi},  {"tib", kTebi},
};
constexpr Unit kDurationUnits[] = {{"", 1000},   {"ms", 1},      {"s", 1000},   {"sec", 1000},
                                   {"m", 60000}, {"min", 60000}, {"h", 3600000}};

enum class Misread { kMalformed, kTooLarge, kFractionOfSmallestUnit };

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

// floor(0.DIGITS * factor), exactly, however many digits there are.
uint64_t scale_fraction(std::string_view digits, uint64_t factor) {
  uint64_t carry = 0;
  for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit) {
    carry = (static_cast<uint64_t>(*digit - '0') * factor + carry) / 10;
  }
  return carry;
}

Result<uint64_t, Misread> parse_quantity(std::string_view text, std::span<const Unit> units,
                                         uint64_t largest) {
  text = detail::trimmed(text);
  const std::string_view whole = take_digits(text);
  if (whole.empty()) return Misread::kMalformed;
  std::string_view fraction;
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    fraction = take_digits(text);
    if (fraction.empty()) return Misread::kMalformed;
  }
  const std::string name = detail::lower_case(detail::trimmed(text));
  const auto unit = std::find_if(units.begin(), units.end(),
                                 [&name](const Unit& known) { return known.name == name; });
  if (unit == units.end()) return Misread::kMalformed;
  if (unit->factor == 1 && !fraction.empty()) return Misread::kFractionOfSmallestUnit;

  uint64_t value = 0;
  for (const char digit : whole) {
    if (__builtin_mul_overflow(value, 10, &value) ||
        __builtin_add_overflow(value, digit - '0', &value)) {
      return Misread::kTooLarge;
    }
  }
  if (__builtin_mul_overflow(value, unit->factor, &value) ||
      __builtin_add_overflow(value, scale_fraction(fraction, unit->factor), &value) ||
      value > largest) {
    return Misread::kTooLarge;
  }
  return value;
}

}  // namespace

Result<size_t> parse_size(std::string_view text) {
  const auto value = parse_quantity(text, kSizeUnits, std::numeric_limits<size_t>::max());
  if (value) return static_cast<size_t>(*value);
  const std::string shown = detail::quoted(text);
  if (value.error() == Misread::kTooLarge) {
    return Error(ERANGE, shown + " is too large for a size; write a smaller one, such as 64G");
  }
  if (value.error() == Misread::kFractionOfSmallestUnit) {
    return Error(EINVAL, shown + " is not a whole number of bytes; add a unit, as in 1.5G");
  }
  return Error(EINVAL, shown +
                           " is not a size; write bytes, or a number with K, M, G or T, such as "
                           "4096, 64M or 1.5G");
}

Result<std::chrono::milliseconds> parse_duration(std::string_view text) {
  // A century, so that adding the result to a clock in nanoseconds cannot overflow.
  constexpr std::chrono::milliseconds kLongest = std::chrono::hours(24 * 365 * 100);
  const auto value = parse_quantity(text, kDurationUnits, kLongest.count());
  if (value) return std::chrono::milliseconds(*value);
  const std::string shown = detail::quoted(text);
  if (value.error() == Misread::kTooLarge) {
    return Error(ERANGE, shown + " is too long for a duration; write a shorter one, such as 24h");
  }
  return Error(EINVAL, shown +
                           " is not a duration; write whole ms, or a number with s, min or h, "
                           "such as 250ms or 1.5s");
}

std::string format_size(size_t bytes) {
  constexpr Unit kLargestFirst[] = {{"T", kTebi}, {"G", kGibi}, {"M", kMebi}, {"K", kKibi}};
  for (const Unit& unit : kLargestFirst) {
    if (bytes != 0 && bytes % unit.factor == 0) {
      return std::to_string(bytes / unit.factor).append(unit.name);
    }
  }
  return std::to_string(bytes);
}

}  // namespace rdmapool
