// The symbols of version 0.1.0 that depend on its PoolSettings. Each converts, and calls today's.
#include "rdma/pool/settings/settings_v1.h"

#include <rdmapool/pool.h>

#include <cerrno>

namespace rdmapool::v1 {

// A method is called as a function whose first argument is the object, in the Itanium C++ ABI.
Result<std::unique_ptr<Pool>> create_pool(const PoolSettings& settings, Access access) asm(
    "_ZN8rdmapool4Pool6createERKNS_12PoolSettingsENS_6AccessE");
Result<void> reconfigure(Pool& pool, const PoolSettings& settings) asm(
    "_ZN8rdmapool4Pool11reconfigureERKNS_12PoolSettingsE");
PoolSettings settings_of(const Pool& pool) asm("_ZNK8rdmapool4Pool8settingsEv");
std::span<const std::string_view> option_names() noexcept asm("_ZN8rdmapool12option_namesEv");
Result<void> set_option(PoolSettings& settings, std::string_view key, std::string_view value) asm(
    "_ZN8rdmapool10set_optionERNS_12PoolSettingsESt17basic_string_viewIcSt11char_traitsIcEES5_");
Result<PoolSettings> parse_settings(std::string_view list, PoolSettings base) asm(
    "_ZN8rdmapool14parse_settingsESt17basic_string_viewIcSt11char_traitsIcEENS_12PoolSettingsE");
Result<void> validate(const PoolSettings& settings) asm(
    "_ZN8rdmapool8validateERKNS_12PoolSettingsE");
size_t resolve_max_size(const PoolSettings& settings, unsigned lock_charges,
                        const MemoryLimits& limits) noexcept
    asm("_ZN8rdmapool16resolve_max_sizeERKNS_12PoolSettingsEjRKNS_12MemoryLimitsE");

namespace {

using Current = rdmapool::PoolSettings;

constexpr size_t kFields = 9;

template <class From, class To>
To copy_fields(const From& from, To to) noexcept {
  to.strategy = from.strategy;
  to.region_size = from.region_size;
  to.max_unused = from.max_unused;
  to.max_size = from.max_size;
  to.preallocate = from.preallocate;
  to.trim_delay = from.trim_delay;
  to.huge_pages = from.huge_pages;
  to.numa_node = from.numa_node;
  to.thread_cache = from.thread_cache;
  return to;
}

Current widened(const PoolSettings& settings) noexcept { return copy_fields(settings, Current{}); }

// Refuses a value that it would otherwise drop.
Result<PoolSettings> narrowed(const Current& settings) noexcept {
  if (settings.page_align == Current{}.page_align) return copy_fields(settings, PoolSettings{});
  return Error::fixed(EINVAL,
                      "page_align: this program was built before that setting existed; build it "
                      "again with this library's headers, or leave the setting out");
}

}  // namespace

Result<std::unique_ptr<Pool>> create_pool(const PoolSettings& settings, Access access) {
  return Pool::create(widened(settings), access);
}

// Newer code in the same process may have made the pool, so its newer fields stay as they are.
Result<void> reconfigure(Pool& pool, const PoolSettings& settings) {
  return pool.reconfigure(copy_fields(settings, pool.settings()));
}

PoolSettings settings_of(const Pool& pool) { return copy_fields(pool.settings(), PoolSettings{}); }

std::span<const std::string_view> option_names() noexcept {
  return rdmapool::option_names().first(kFields);
}

Result<void> set_option(PoolSettings& settings, std::string_view key, std::string_view value) {
  Current changed = widened(settings);
  if (auto set = rdmapool::set_option(changed, key, value); !set) return set;
  const auto kept = narrowed(changed);
  if (!kept) return kept.error();
  settings = *kept;
  return {};
}

Result<PoolSettings> parse_settings(std::string_view list, PoolSettings base) {
  const auto parsed = rdmapool::parse_settings(list, widened(base));
  if (!parsed) return parsed.error();
  return narrowed(*parsed);
}

Result<void> validate(const PoolSettings& settings) {
  return rdmapool::validate(widened(settings));
}

size_t resolve_max_size(const PoolSettings& settings, unsigned lock_charges,
                        const MemoryLimits& limits) noexcept {
  return rdmapool::resolve_max_size(widened(settings), lock_charges, limits);
}

}  // namespace rdmapool::v1
