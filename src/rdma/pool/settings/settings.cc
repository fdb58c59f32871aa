#include <rdmapool/settings.h>

#include <cerrno>
#include <charconv>

#include "rdma/pool/regions/mapping.h"
#include "rdma/pool/settings/text.h"
#include "rdma/pool/strategies/heap.h"

namespace rdmapool {
namespace {

// In the order of the fields.
constexpr std::string_view kOptionNames[] = {
    "strategy",   "region_size", "max_unused", "max_size",     "preallocate",
    "trim_delay", "huge_pages",  "numa_node",  "thread_cache", "page_align"};
constexpr size_t kLargestRegionSize = size_t{1} << 40;

Result<Strategy> parse_strategy(std::string_view text) {
  for (const Strategy strategy :
       {Strategy::kFit, Strategy::kBuddy, Strategy::kJemalloc, Strategy::kDirect}) {
    if (detail::lower_case(text) == to_string(strategy)) return strategy;
  }
  return Error(EINVAL,
               detail::quoted(text) + " is not a strategy; use fit, buddy, jemalloc or direct");
}

Result<HugePages> parse_huge_pages(std::string_view text) {
  const std::string word = detail::lower_case(text);
  if (word == "auto") return HugePages::kAuto;
  if (word == "transparent") return HugePages::kTransparent;
  if (word == "off" || word == "no") return HugePages::kOff;
  return Error(EINVAL, detail::quoted(text) + " is not a choice; use auto, transparent or off");
}

Result<size_t> parse_max_size(std::string_view text) {
  if (detail::lower_case(text) == "auto") return kAutoMaxSize;
  auto size = parse_size(text);
  if (size && *size == 0) {
    return Error::fixed(EINVAL, "0 leaves no room for any buffer; give a size, or auto");
  }
  return size;
}

Result<std::optional<unsigned>> parse_numa_node(std::string_view text) {
  if (detail::lower_case(text) == "any") return std::optional<unsigned>();
  unsigned node = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), node);
  if (parsed.ec == std::errc{} && parsed.ptr == text.data() + text.size())
    return std::optional(node);
  return Error(EINVAL, detail::quoted(text) + " is not a NUMA node; give its number, or any");
}

Result<bool> parse_flag(std::string_view text) {
  const std::string word = detail::lower_case(text);
  for (const std::string_view yes : {"yes", "y", "on", "true", "t", "1"}) {
    if (word == yes) return true;
  }
  for (const std::string_view no : {"no", "n", "off", "false", "f", "0"}) {
    if (word == no) return false;
  }
  return Error(EINVAL, detail::quoted(text) + " is neither yes nor no; use one of those");
}

template <class T>
Result<void> assign(T& field, std::string_view key, const Result<T>& parsed) {
  if (!parsed) return Error(EINVAL, std::string(key) + ": " + parsed.error().message());
  field = *parsed;
  return {};
}

Error unknown_option(std::string_view key) {
  std::string known;
  for (const std::string_view name : kOptionNames) {
    known.append(known.empty() ? "" : ", ").append(name);
  }
  return {EINVAL, detail::quoted(key) + " is not a pool setting; use one of " + known};
}

Result<void> validate_sizes(const PoolSettings& settings) {
  const size_t page_bytes = detail::system_page_bytes();
  if (settings.region_size == 0 || settings.region_size % page_bytes != 0 ||
      settings.region_size > kLargestRegionSize) {
    return Error(EINVAL, "region_size is " + format_size(settings.region_size) +
                             "; make it a multiple of the " + format_size(page_bytes) +
                             " page, up to 1T, such as 1M");
  }
  if (settings.max_size == kAutoMaxSize) return {};
  const std::string cap = "max_size (" + format_size(settings.max_size) + ")";
  if (settings.strategy != Strategy::kDirect && settings.max_size < settings.region_size) {
    return Error(EINVAL, cap + " is less than region_size (" + format_size(settings.region_size) +
                             "); raise max_size or lower region_size");
  }
  if (settings.preallocate > settings.max_size) {
    return Error(EINVAL, "preallocate (" + format_size(settings.preallocate) + ") is more than " +
                             cap + "; lower preallocate or raise max_size");
  }
  return {};
}

}  // namespace

std::span<const std::string_view> option_names() noexcept { return kOptionNames; }

Result<void> set_option(PoolSettings& settings, std::string_view key, std::string_view value) {
  key = detail::trimmed(key);
  value = detail::trimmed(value);
  if (key == "strategy") return assign(settings.strategy, key, parse_strategy(value));
  if (key == "region_size") return assign(settings.region_size, key, parse_size(value));
  if (key == "max_unused") return assign(settings.max_unused, key, parse_size(value));
  if (key == "max_size") return assign(settings.max_size, key, parse_max_size(value));
  if (key == "preallocate") return assign(settings.preallocate, key, parse_size(value));
  if (key == "trim_delay") return assign(settings.trim_delay, key, parse_duration(value));
  if (key == "huge_pages") return assign(settings.huge_pages, key, parse_huge_pages(value));
  if (key == "numa_node") return assign(settings.numa_node, key, parse_numa_node(value));
  if (key == "thread_cache") return assign(settings.thread_cache, key, parse_size(value));
  if (key == "page_align") return assign(settings.page_align, key, parse_flag(value));
  return unknown_option(key);
}

Result<PoolSettings> parse_settings(std::string_view list, PoolSettings base) {
  while (!list.empty()) {
    const std::string_view item = detail::trimmed(detail::take_until(list, ','));
    if (item.empty()) continue;
    const size_t equals = item.find('=');
    if (equals == std::string_view::npos) {
      return Error(EINVAL, detail::quoted(item) +
                               " is not key=value; write as in \"strategy=fit,max_size=1.5G\"");
    }
    const auto set = set_option(base, item.substr(0, equals), item.substr(equals + 1));
    if (!set) return set.error();
  }
  if (const auto valid = validate(base); !valid) return valid.error();
  return base;
}

Result<void> validate(const PoolSettings& settings) {
  if (auto sizes = validate_sizes(settings); !sizes) return sizes;
  if (settings.trim_delay.count() < 0) {
    return Error::fixed(EINVAL, "trim_delay is negative; make it 0 or more");
  }
  if (settings.strategy == Strategy::kDirect && settings.preallocate != 0) {
    return Error::fixed(EINVAL,
                        "strategy direct keeps no idle memory, so it cannot preallocate; set "
                        "preallocate to 0 or choose another strategy");
  }
  if (settings.numa_node) {
    if (auto node = detail::check_numa_node(*settings.numa_node); !node) return node;
  }
  return detail::check_strategy_is_linked(settings.strategy);
}

const char* to_string(Strategy strategy) noexcept {
  switch (strategy) {
    case Strategy::kFit:
      return "fit";
    case Strategy::kBuddy:
      return "buddy";
    case Strategy::kJemalloc:
      return "jemalloc";
    case Strategy::kDirect:
      return "direct";
  }
  return "unknown";
}

const char* to_string(HugePages huge_pages) noexcept {
  switch (huge_pages) {
    case HugePages::kAuto:
      return "auto";
    case HugePages::kTransparent:
      return "transparent";
    case HugePages::kOff:
      return "off";
  }
  return "unknown";
}

}  // namespace rdmapool
