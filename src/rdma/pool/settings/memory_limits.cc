#include "rdma/pool/settings/memory_limits.h"

#include <rdmapool/settings.h>
#include <unistd.h>

#include <algorithm>

#include "rdma/pool/regions/mapping.h"
#include "rdma/pool/settings/text.h"
#include "rdma/verbs/system.h"

namespace rdmapool {
namespace detail {
namespace {

// The least limit of a control group and its ancestors. What a group uses now is mostly page
// cache, which the kernel gives up, so it is not subtracted.
size_t group_limit_bytes(const std::string& mount, std::string_view group, const char* file) {
  size_t least = SIZE_MAX;
  for (;;) {
    const std::string text = read_small_file(mount + std::string(group) + "/" + file);
    least = std::min(least, number_after(text, "").value_or(SIZE_MAX));
    const size_t slash = group.rfind('/');
    if (slash == std::string_view::npos) return least;
    group = group.substr(0, slash);
  }
}

size_t control_groups_limit_bytes(const std::string& root) {
  const std::string mount = root + "/sys/fs/cgroup";
  const std::string groups = read_small_file(root + "/proc/self/cgroup");
  size_t least = SIZE_MAX;
  for (std::string_view rest = groups; !rest.empty();) {
    std::string_view line = take_until(rest, '\n');  // ID:CONTROLLERS:PATH
    take_until(line, ':');
    const std::string_view controllers = take_until(line, ':');
    if (controllers.empty()) {
      least = std::min({least, group_limit_bytes(mount, line, "memory.max"),
                        group_limit_bytes(mount, line, "memory.high")});
    } else if (controllers == "memory") {
      least = std::min(least, group_limit_bytes(mount + "/memory", line, "memory.limit_in_bytes"));
    }
  }
  return least;
}

}  // namespace

size_t available_memory_bytes(const std::string& root) {
  const auto kibibytes = number_after(read_small_file(root + "/proc/meminfo"), "MemAvailable:");
  const size_t machine_bytes =
      kibibytes ? *kibibytes * 1024 : sysconf(_SC_AVPHYS_PAGES) * system_page_bytes();
  return std::min(machine_bytes, control_groups_limit_bytes(root));
}

}  // namespace detail

MemoryLimits memory_limits() {
  return {detail::lock_limit_bytes(), detail::available_memory_bytes("")};
}

size_t auto_max_size(const MemoryLimits& limits, unsigned lock_charges) noexcept {
  const size_t by_memory = limits.available_bytes / 2;
  if (!limits.lockable_bytes || lock_charges == 0) return by_memory;
  return std::min(by_memory, *limits.lockable_bytes / 8 * 7 / lock_charges);
}

size_t resolve_max_size(const PoolSettings& settings, unsigned lock_charges,
                        const MemoryLimits& limits) noexcept {
  if (settings.max_size != kAutoMaxSize) return settings.max_size;
  const size_t region_bytes = std::max<size_t>(settings.region_size, 1);
  return std::max<size_t>(auto_max_size(limits, lock_charges) / region_bytes, 1) * region_bytes;
}

}  // namespace rdmapool
