// A pool that has outgrown max_unused keeps its caches, and they hide no more than max_unused.
#include <algorithm>
#include <barrier>
#include <map>
#include <random>
#include <thread>

#include "tests/rdma/pool/fixture.h"

namespace rdmapool::testing {
namespace {

class LargePool : public StrategyTest {
 protected:
  // By the device's account, which the pool cannot flatter.
  size_t bytes_without_a_live_buffer(const std::vector<std::vector<Buffer>>& all) const {
    std::map<std::byte*, size_t> busy;
    for (const auto& live : all) {
      for (const Buffer& buffer : live) {
        if (!buffer) continue;
        const std::span<std::byte> region = device->covering(buffer.bytes()).memory;
        busy[region.data()] = region.size();
      }
    }
    size_t bytes = device->bytes();
    for (const auto& [start, size] : busy) bytes -= size;
    return bytes;
  }
};
INSTANTIATE_TEST_SUITE_P(, LargePool, kPoolingStrategies, strategy_name);

TEST_P(LargePool, OneHugeBufferLeavesTheCachesOpen) {
  start("max_unused=8M");
  const Buffer huge = take(20 * kMiB);
  for (int round = 0; round < 3; ++round) {
    take(4096);
    EXPECT_GT(pool->stats().cached_bytes, 0);
  }
}

TEST_P(LargePool, MostFreesAreCachedWhileEveryBufferIsReplaced) {
  constexpr size_t kSteps = 4000;
  start("max_unused=16M,huge_pages=off");
  auto live = take_many(2000, 64 * kKiB);
  std::mt19937 random(1);
  size_t cached = 0;
  for (size_t step = 0; step < 3 * kSteps; ++step) {
    Buffer& slot = live[random() % live.size()];
    const size_t before = step >= 2 * kSteps ? pool->stats().cached_bytes : SIZE_MAX;
    slot.reset();
    if (before != SIZE_MAX && pool->stats().cached_bytes > before) ++cached;
    slot = must(pool->allocate(64 * kKiB));
  }
  EXPECT_GT(cached, kSteps * 8 / 10);
}

TEST_P(LargePool, MaxUnusedHoldsWheneverTheThreadsPause) {
  constexpr size_t kThreads = 3;
  constexpr size_t kMaxUnused = 8 * kMiB;
  start("max_unused=8M,huge_pages=off");
  std::vector<std::vector<Buffer>> all(kThreads);
  for (auto& live : all) live.resize(600);
  size_t most_cached_bytes = 0;
  std::barrier pause(kThreads, [&]() noexcept {
    EXPECT_LE(bytes_without_a_live_buffer(all), kMaxUnused);
    most_cached_bytes = std::max(most_cached_bytes, pool->stats().cached_bytes);
    std::swap(all[0], all[1]);
  });
  const auto work = [&](size_t thread) {
    std::mt19937 random(thread);
    // The load rises, holds, and falls to nothing, twice.
    for (int phase = 0; phase < 24; ++phase) {
      const bool allocates = phase % 12 < 6;
      for (int step = 0; step < 500; ++step) {
        Buffer& slot = all[thread][random() % all[thread].size()];
        slot.reset();
        if (allocates) slot = must(pool->allocate(size_t{16} * kKiB << random() % 3));
      }
      if (phase % 12 == 11) std::ranges::for_each(all[thread], &Buffer::reset);
      pause.arrive_and_wait();
    }
  };
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (size_t thread = 0; thread < kThreads; ++thread) threads.emplace_back(work, thread);
  threads.clear();
  EXPECT_GT(pool->stats().peak_registered_bytes, 4 * kMaxUnused);
  EXPECT_GT(most_cached_bytes, 0);
}

}  // namespace
}  // namespace rdmapool::testing
