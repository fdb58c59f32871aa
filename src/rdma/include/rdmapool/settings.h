// A pool's settings, and how they are read from text.
#pragma once

#include <rdmapool/result.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace rdmapool {

enum class Strategy : uint8_t { kFit, kBuddy, kJemalloc, kDirect };

// For regions that are a multiple of 2 MiB.
enum class HugePages : uint8_t {
  kAuto,         // hugetlb, else transparent, else plain.
  kTransparent,  // Leaves the machine's hugetlb pages alone.
  kOff,
};

inline constexpr size_t kAutoMaxSize = 0;

// Sizes are in bytes. The tag names this layout in every symbol that depends on it, so that
// programs built when there were fewer fields keep functions of their own.
struct [[gnu::abi_tag("v2")]] PoolSettings {
  Strategy strategy = Strategy::kFit;
  // Regions are a multiple of this.
  size_t region_size = size_t{1} << 20;
  // Idle regions beyond this are released.
  size_t max_unused = size_t{500} << 20;
  // The cap on all regions together.
  size_t max_size = kAutoMaxSize;
  // Registered at the start, and kept in spite of max_unused.
  size_t preallocate = 0;
  // How long a region beyond max_unused may stay idle. Other than 0, it needs Pool::tick.
  std::chrono::milliseconds trim_delay{0};
  HugePages huge_pages = HugePages::kAuto;
  std::optional<unsigned> numa_node = std::nullopt;
  // The most that one thread keeps for itself in a partition. At most an eighth of max_size is.
  size_t thread_cache = size_t{128} << 20;
  // Whether buffers of 4 KiB and more start on a page and take whole pages, as O_DIRECT needs.
  bool page_align = true;
};

// The keys that set_option takes: the names of the fields above.
[[gnu::abi_tag("v2")]] std::span<const std::string_view> option_names() noexcept;

// Sets one field from text. An error names the key, the cause and the remedy, and changes nothing.
Result<void> set_option(PoolSettings& settings, std::string_view key, std::string_view value);

// Reads and validates a list such as "strategy=fit,max_unused=64M", on top of `base`.
Result<PoolSettings> parse_settings(std::string_view list, PoolSettings base = {});

// Checks the fields against each other, and that the strategy is linked in.
Result<void> validate(const PoolSettings& settings);

// 1048576, 1024k, 1M, 1MB, "1 MiB" or 1.5G. Every unit is binary.
Result<size_t> parse_size(std::string_view text);

// 0, 250ms, 1s, 1.5s, 2m, 2min or 1h. A bare number is seconds.
Result<std::chrono::milliseconds> parse_duration(std::string_view text);

// The shortest exact text that parse_size reads back, such as "1536K".
std::string format_size(size_t bytes);

const char* to_string(Strategy strategy) noexcept;
const char* to_string(HugePages huge_pages) noexcept;

struct MemoryLimits {
  // RLIMIT_MEMLOCK. Empty if it is unlimited, or CAP_IPC_LOCK lifts it.
  std::optional<size_t> lockable_bytes;
  // What the machine has available, or the process's control groups allow if that is less.
  size_t available_bytes = 0;
};

MemoryLimits memory_limits();

// What max_size = auto means: half of the available memory, and at most seven eighths of the lock
// limit (queues need the rest), shared between the devices and rings that each lock the memory.
// With `lock_charges` 0, the lock limit does not apply.
size_t auto_max_size(const MemoryLimits& limits, unsigned lock_charges = 1) noexcept;

// `settings.max_size`, or if that is auto, auto_max_size in whole regions and at least one.
size_t resolve_max_size(const PoolSettings& settings, unsigned lock_charges = 1,
                        const MemoryLimits& limits = memory_limits()) noexcept;

}  // namespace rdmapool
