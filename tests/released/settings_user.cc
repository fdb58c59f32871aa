// Built with the released headers, this calls every function that depends on their PoolSettings.
#include <rdmapool/pool.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <new>

#include "../rdma/support/require.h"

namespace {

using namespace rdmapool;

constexpr size_t kMiB = size_t{1} << 20;
constexpr const char* kEveryKey =
    "strategy=buddy,region_size=2M,max_unused=6M,max_size=32M,preallocate=4M,trim_delay=2s,"
    "huge_pages=off,numa_node=0,thread_cache=1M";

// Room for a T that ends where memory does, so that the library cannot reach past it unnoticed.
template <class T>
void* room_at_an_edge() {
  const auto page_bytes = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* pages = mmap(nullptr, 2 * page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(pages != MAP_FAILED && mprotect(pages, page_bytes, PROT_READ | PROT_WRITE) == 0);
  return static_cast<char*>(pages) + page_bytes - sizeof(T);
}

bool has_every_key(const PoolSettings& settings) {
  return settings.strategy == Strategy::kBuddy && settings.region_size == 2 * kMiB &&
         settings.max_unused == 6 * kMiB && settings.max_size == 32 * kMiB &&
         settings.preallocate == 4 * kMiB && settings.trim_delay.count() == 2000 &&
         settings.huge_pages == HugePages::kOff && settings.numa_node == 0U &&
         settings.thread_cache == kMiB;
}

template <class T>
bool asks_for_a_new_build(const Result<T>& result) {
  return !result && result.error().code() == EINVAL &&
         std::strstr(result.error().message(), "build it again") != nullptr;
}

void read_settings(PoolSettings& settings) {
  using Parsed = Result<PoolSettings>;
  const Parsed& parsed = *new (room_at_an_edge<Parsed>()) Parsed(parse_settings(kEveryKey));
  REQUIRE(parsed && has_every_key(*parsed));
  const Parsed on_a_base = parse_settings("", *parsed);
  REQUIRE(on_a_base && has_every_key(*on_a_base));
  REQUIRE(!parse_settings("max_size=1K"));
  REQUIRE(asks_for_a_new_build(parse_settings("page_align=no")));

  settings = *parsed;
  settings.max_size = kMiB;
  REQUIRE(!validate(settings));
  REQUIRE(set_option(settings, "max_size", "auto"));
  REQUIRE(resolve_max_size(settings, 1, {8 * kMiB, 1024 * kMiB}) == 6 * kMiB);
  REQUIRE(set_option(settings, "max_size", "32M"));
  REQUIRE(!set_option(settings, "max_size", "much"));
  REQUIRE(asks_for_a_new_build(set_option(settings, "page_align", "no")));
  REQUIRE(has_every_key(settings) && validate(settings));
  REQUIRE(option_names().size() == 9 && option_names().back() == "thread_cache");
}

void use_a_pool(PoolSettings& settings) {
  // Not every machine lets a process bind memory.
  settings.numa_node.reset();
  const auto created = Pool::create(settings, Access::kRemoteRead);
  REQUIRE(created);
  Pool& pool = **created;
  REQUIRE(pool.regions().at(0).access == Access::kRemoteRead);

  PoolSettings& reported = *new (room_at_an_edge<PoolSettings>()) PoolSettings(pool.settings());
  reported.numa_node = 0;
  REQUIRE(has_every_key(reported));
  settings.max_size = 64 * kMiB;
  REQUIRE(pool.reconfigure(settings) && pool.settings().max_size == 64 * kMiB);
  settings.strategy = Strategy::kFit;
  REQUIRE(!pool.reconfigure(settings));

  // The second comes from the thread's cache, by code that is compiled into this program.
  const std::byte* first = pool.allocate(100)->data();
  REQUIRE(pool.allocate(100)->data() == first);
}

}  // namespace

int main() {
  PoolSettings& settings = *new (room_at_an_edge<PoolSettings>()) PoolSettings;
  read_settings(settings);
  use_a_pool(settings);
  return 0;
}
