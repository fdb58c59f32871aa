#include <rdmapool/registration_cache.h>
#include <rdmapool/settings.h>

#include <cerrno>
#include <charconv>
#include <string>

#include "rdma/pool/settings/text.h"

namespace rdmapool {
namespace {

Result<size_t> parse_count(std::string_view text) {
  size_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error == std::errc() && end == text.data() + text.size()) return count;
  return Error::fixed(EINVAL, "give a whole number, such as 1000");
}

Result<bool> parse_yes_or_no(std::string_view text) {
  if (text == "yes" || text == "true" || text == "on" || text == "1") return true;
  if (text == "no" || text == "false" || text == "off" || text == "0") return false;
  return Error::fixed(EINVAL, "give yes or no");
}

template <class T>
Result<void> store(T& field, const Result<T>& parsed) {
  if (!parsed) return parsed.error();
  field = *parsed;
  return {};
}

Result<void> set_cache_option(CacheSettings& settings, std::string_view item) {
  const size_t equals = item.find('=');
  if (equals == std::string_view::npos) return Error::fixed(EINVAL, "write it as key=value");
  const std::string_view key = detail::trimmed(item.substr(0, equals));
  const std::string_view value = detail::trimmed(item.substr(equals + 1));
  if (key == "max_entries") return store(settings.max_entries, parse_count(value));
  if (key == "max_size") return store(settings.max_size, parse_size(value));
  if (key == "concurrent_unmap") return store(settings.concurrent_unmap, parse_yes_or_no(value));
  return Error::fixed(EINVAL, "the keys are max_entries, max_size and concurrent_unmap");
}

}  // namespace

Result<CacheSettings> parse_cache_settings(std::string_view list) {
  CacheSettings settings;
  while (!list.empty()) {
    const std::string_view item = detail::trimmed(detail::take_until(list, ','));
    if (item.empty()) continue;
    if (auto set = set_cache_option(settings, item); !set) {
      return Error(EINVAL, "cache setting " + detail::quoted(item) + ": " + set.error().message());
    }
  }
  return settings;
}

}  // namespace rdmapool
