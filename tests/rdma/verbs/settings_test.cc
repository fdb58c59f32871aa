#include <rdmapool/settings.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "rdma/pool/settings/memory_limits.h"
#include "tests/rdma/support/checks.h"

namespace rdmapool::testing {
namespace {

constexpr size_t kGiB = 1024 * kMiB;

TEST(Sizes, EveryUnitIsBinary) {
  for (const char* text : {"1048576", "1024k", "1M", "1MB", "1 MiB", " 1m ", "1048576B", "1.0M"}) {
    EXPECT_EQ(must(parse_size(text)), kMiB) << text;
  }
  EXPECT_EQ(must(parse_size("1.5G")), 1536 * kMiB);
  EXPECT_EQ(must(parse_size("0.1K")), 102);
  EXPECT_EQ(must(parse_size("0.99999999999999999999999999T")), 1024 * kGiB - 1);
  EXPECT_EQ(must(parse_size("18446744073709551615")), SIZE_MAX);
}

TEST(Sizes, NonsenseAndOverflowAreRefused) {
  for (const char* text : {"", "M", "1,5G", "-1", "+1", "1.", ".5M", "1.5", "1e6", "0x10", "1 2",
                           "1MM", "1X", "1.2.3M"}) {
    EXPECT_TRUE(fails_with(parse_size(text), EINVAL)) << text;
  }
  for (const char* text : {"18446744073709551616", "16777216T", "99999999999999999999999K"}) {
    EXPECT_TRUE(fails_with(parse_size(text), ERANGE, "too large")) << text;
  }
  EXPECT_TRUE(fails_with(parse_size("1\n\x1b[2J"), EINVAL, "\"1??[2J\""));
}

TEST(Sizes, FormattedTextReadsBack) {
  EXPECT_EQ(format_size(1536 * kKiB), "1536K");
  for (const size_t bytes : {size_t{0}, size_t{1023}, kMiB, 500 * kMiB, 2048 * kGiB, SIZE_MAX}) {
    EXPECT_EQ(must(parse_size(format_size(bytes))), bytes);
  }
}

TEST(Durations, AreRead) {
  const std::pair<const char*, int> cases[] = {{"0", 0},       {"250ms", 250},    {"1.5s", 1500},
                                               {"2", 2000},    {"2 min", 120000}, {"2m", 120000},
                                               {"1h", 3600000}};
  for (const auto& [text, ms] : cases) EXPECT_EQ(must(parse_duration(text)).count(), ms) << text;
  for (const char* text : {"", "-1s", "1,5s", "0.5ms", "1d", "soon"}) {
    EXPECT_TRUE(fails_with(parse_duration(text), EINVAL)) << text;
  }
  EXPECT_TRUE(fails_with(parse_duration("9999999999h"), ERANGE));
}

TEST(Settings, EveryKeyIsRead) {
  const PoolSettings settings = must(parse_settings(
      "strategy=buddy, region_size = 2M,max_unused=0,max_size=1G,preallocate=4M,trim_delay=2s,"
      "huge_pages=off,numa_node=0,thread_cache=1M,page_align=no,"));
  EXPECT_EQ(settings.strategy, Strategy::kBuddy);
  EXPECT_EQ(settings.region_size, 2 * kMiB);
  EXPECT_EQ(settings.max_unused, 0);
  EXPECT_EQ(settings.max_size, kGiB);
  EXPECT_EQ(settings.preallocate, 4 * kMiB);
  EXPECT_EQ(settings.trim_delay.count(), 2000);
  EXPECT_EQ(settings.huge_pages, HugePages::kOff);
  EXPECT_EQ(settings.numa_node, 0);
  EXPECT_EQ(settings.thread_cache, kMiB);
  EXPECT_FALSE(settings.page_align);
  const PoolSettings undone = must(parse_settings("max_size=auto,numa_node=any", settings));
  EXPECT_EQ(undone.max_size, kAutoMaxSize);
  EXPECT_EQ(undone.numa_node, std::nullopt);
}

TEST(Settings, AFlagTakesTheUsualSpellings) {
  PoolSettings settings;
  EXPECT_TRUE(settings.page_align);
  const std::pair<const char*, const char*> spellings[] = {
      {"no", "yes"}, {"N", "Y"}, {" Off ", " On "}, {"FALSE", "TRUE"}, {"f", "t"}, {"0", "1"}};
  for (const auto& [no, yes] : spellings) {
    must(set_option(settings, "page_align", no));
    EXPECT_FALSE(settings.page_align) << no;
    must(set_option(settings, "page_align", yes));
    EXPECT_TRUE(settings.page_align) << yes;
  }
  for (const char* text : {"", "2", "auto", "4K", "nope"}) {
    EXPECT_TRUE(fails_with(set_option(settings, "page_align", text), EINVAL, "neither yes nor no"));
    EXPECT_TRUE(settings.page_align) << text;
  }
}

TEST(Settings, AnErrorNamesItsKey) {
  PoolSettings settings;
  for (const std::string_view key : option_names()) {
    EXPECT_TRUE(fails_with(set_option(settings, key, "?"), EINVAL, std::string(key) + ": \"?\""));
  }
  const std::pair<const char*, const char*> cases[] = {
      {"max_unsued=1M", "use one of strategy, region_size"},
      {"max_size=0", "max_size: 0 leaves no room"},
      {"region_size=0", "region_size is 0"},
      {"region_size=1000", "multiple of"},
      {"max_size=512K", "max_size (512K) is less than region_size (1M)"},
      {"max_size=4M,preallocate=5M", "preallocate (5M) is more than max_size (4M)"},
      {"strategy=direct,preallocate=1M", "cannot preallocate"},
      {"numa_node=999", "numa_node is 999"}};
  for (const auto& [list, words] : cases) {
    EXPECT_TRUE(fails_with(parse_settings(list), EINVAL, words));
  }
}

TEST(AutoMaxSize, FollowsTheLesserLimit) {
  const MemoryLimits ordinary{8 * kMiB, 16 * kGiB};
  EXPECT_EQ(resolve_max_size({}, 1, ordinary), 7 * kMiB);
  EXPECT_EQ(resolve_max_size({}, 3, ordinary), 2 * kMiB);
  EXPECT_EQ(resolve_max_size({}, 0, ordinary), 8 * kGiB);
  EXPECT_EQ(resolve_max_size({}, 3, {std::nullopt, 16 * kGiB}), 8 * kGiB);
  EXPECT_EQ(resolve_max_size({}, 1, {64 * kKiB, 16 * kGiB}), kMiB);
  EXPECT_EQ(resolve_max_size({.max_size = kGiB}, 1, ordinary), kGiB);
}

TEST(AutoMaxSize, ControlGroupsAndTheirAncestorsCount) {
  namespace fs = std::filesystem;
  const fs::path root = fs::temp_directory_path() / ("rdmapool-" + std::to_string(getpid()));
  const auto write = [&root](const char* name, const char* text) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  };
  write("proc/meminfo", "MemFree: 1 kB\nMemAvailable:    8192 kB\n");
  write("proc/self/cgroup", "0::/outer/inner\n");
  write("sys/fs/cgroup/outer/inner/memory.max", "max\n");
  EXPECT_EQ(detail::available_memory_bytes(root), 8 * kMiB);
  write("sys/fs/cgroup/outer/memory.max", "4194304\n");
  EXPECT_EQ(detail::available_memory_bytes(root), 4 * kMiB);
  write("proc/self/cgroup", "5:cpu:/\n4:memory:/old\n");
  write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "1048576\n");
  EXPECT_EQ(detail::available_memory_bytes(root), kMiB);
  fs::remove_all(root);
}

}  // namespace
}  // namespace rdmapool::testing
