// Many buffers, with a second thread freeing them, and with long-lived ones among them.
#include <semaphore>
#include <thread>
#include <vector>

#include "tests/rdma/cache/fixtures.h"

namespace rdmapool::testing {
namespace {

struct Sizes {
  size_t least, most;
};

// From the C library's heap, or in a mapping of its own, whose pages are certain to be new.
struct Block {
  static Block make(size_t bytes, bool mapped) {
    return {mapped ? map_pages(nullptr, bytes, MAP_PRIVATE | MAP_ANONYMOUS) : __libc_malloc(bytes),
            bytes, mapped};
  }
  void free() const {
    if (mapped) {
      munmap(address, bytes);
    } else {
      __libc_free(address);
    }
  }

  void* address = nullptr;
  size_t bytes = 0;
  bool mapped = false;
};

class Stress : public CacheTest {
 protected:
  // Early is as soon as a buffer has its lease. Late is once they all have.
  void run(size_t count, Sizes sizes, bool free_early, bool release_early) {
    std::vector<Block> blocks(count);
    std::vector<Lease> leases(count);
    std::counting_semaphore<> may_free(0);
    const std::jthread freer([&] {
      for (const Block& block : blocks) {
        may_free.acquire();
        block.free();
      }
    });

    std::mt19937 random(count);
    for (size_t i = 0; i < count; ++i) {
      blocks[i] = Block::make(random_size(random, sizes.least, sizes.most), i % 2 == 0);
      const uint32_t newest = device.registrations;
      leases[i] = lease(blocks[i].address, blocks[i].bytes);
      EXPECT_TRUE(!blocks[i].mapped || raw(leases[i].lkey()) > newest) << "buffer " << i;
      if (release_early) leases[i].release();
      if (free_early) may_free.release();
    }
    if (!free_early) may_free.release(static_cast<ptrdiff_t>(count));
    leases.clear();
  }

  void run_all_orders(size_t count, Sizes sizes) {
    for (const bool free_early : {true, false}) {
      for (const bool release_early : {true, false}) {
        open({});
        run(count, sizes, free_early, release_early);
        const CacheStats stats = cache->stats();
        EXPECT_EQ(stats.hits + stats.misses, count);
        EXPECT_GT(stats.invalidations, 0U);
        EXPECT_EQ(stats.uncached, stats.uncached_busy);
        EXPECT_EQ(stats.entries, device.live);
      }
    }
  }
};

TEST_F(Stress, ThreeHundredLargeBuffers) { run_all_orders(300, {kKiB, 32 * kMiB}); }
TEST_F(Stress, ThreeThousandSmallBuffers) { run_all_orders(3000, {16, 16 * kKiB}); }

TEST_F(Stress, ThreadsThatShareASmallCacheAndSwapAddresses) {
  open({.max_entries = 6});
  const Mapping common(8 * kPage);
  const auto work = [&](unsigned seed) {
    std::mt19937 random(seed);
    for (int round = 0; round < 300; ++round) {
      const Lease held = lease(common.page(random() % 8), 1);
      const uint32_t newest = device.registrations;
      const Mapping own(kPage);
      EXPECT_GT(key(own), newest);
      if (random() % 64 == 0) cache->flush();
    }
  };
  {
    const std::jthread threads[] = {std::jthread(work, 1), std::jthread(work, 2),
                                    std::jthread(work, 3)};
  }
  const CacheStats stats = cache->stats();
  EXPECT_EQ(stats.misses, device.registrations);
  EXPECT_EQ(stats.entries, device.live);
  EXPECT_LE(stats.entries, 6U);
}

// Entries are evicted and recycled all the time, under threads that hit them with no lock.
TEST_F(Stress, AHeldLeaseNamesALiveRegistrationOfItsOwnRange) {
  constexpr size_t kRounds = 4000;
  open({.max_entries = 4, .concurrent_unmap = false});
  const Mapping memory(5 * kPage);
  std::vector<std::atomic<void*>> registered(2 * kRounds + 1);
  device.on_register = [&](const ibv_mr& region) { registered[region.lkey] = region.addr; };
  device.on_deregister = [&](const ibv_mr& region) { registered[region.lkey] = nullptr; };
  const auto work = [&](unsigned seed) {
    std::mt19937 random(seed);
    for (size_t round = 0; round < kRounds; ++round) {
      char* page = memory.page(random() % 5);
      const Lease held = lease(page, kPage);
      ASSERT_EQ(registered[raw(held.lkey())], static_cast<void*>(page));
    }
  };
  {
    const std::jthread first(work, 1);
    const std::jthread second(work, 2);
  }
  const CacheStats stats = cache->stats();
  EXPECT_EQ(stats.hits + stats.misses, 2 * kRounds);
  EXPECT_GT(stats.hits, 0U);
  EXPECT_GT(stats.evictions, 0U);
  cache->flush();
}

class Reuse : public CacheTest {
 protected:
  static constexpr size_t kAcquires = 2347;

  bool hits(const Block& block) {
    const uint32_t before = device.registrations;
    key(block.address, block.bytes, Access::kRemoteRead);
    return device.registrations == before;
  }

  void run(size_t long_lived_count, Sizes sizes, bool mapped) {
    open({});
    std::mt19937 random(long_lived_count);
    const auto make = [&] {
      return Block::make(random_size(random, sizes.least, sizes.most), mapped);
    };
    std::vector<Block> long_lived(long_lived_count);
    std::generate(long_lived.begin(), long_lived.end(), make);
    std::vector<bool> seen(long_lived_count);
    size_t repeats = 0;
    size_t throwaway_hits = 0;
    for (size_t i = 0; i < kAcquires; ++i) {
      if (random() % 2 == 0) {
        const size_t index = random() % long_lived_count;
        EXPECT_EQ(hits(long_lived[index]), seen[index]) << "acquire " << i;
        repeats += seen[index] ? 1 : 0;
        seen[index] = true;
      } else {
        const Block throwaway = make();
        throwaway_hits += hits(throwaway) ? 1 : 0;
        throwaway.free();
      }
    }
    // The heap hands out freed blocks again without releasing their pages, and those may hit.
    EXPECT_EQ(throwaway_hits == 0, mapped);
    const CacheStats stats = cache->stats();
    EXPECT_EQ(stats.hits, repeats + throwaway_hits);
    EXPECT_EQ(stats.misses, kAcquires - stats.hits);
    EXPECT_EQ(stats.uncached, 0U);
    for (const Block& block : long_lived) block.free();
  }
};

constexpr Sizes kSmall{256, 4 * kKiB};
constexpr Sizes kLarge{256 * kKiB, 16 * kMiB};

TEST_F(Reuse, ElevenSmallOnTheHeap) { run(11, kSmall, false); }
TEST_F(Reuse, ElevenSmallMapped) { run(11, kSmall, true); }
TEST_F(Reuse, ElevenLarge) { run(11, kLarge, true); }
TEST_F(Reuse, HundredsSmallOnTheHeap) { run(491, kSmall, false); }
TEST_F(Reuse, HundredsSmallMapped) { run(491, kSmall, true); }
TEST_F(Reuse, HundredsLarge) { run(491, kLarge, true); }

}  // namespace
}  // namespace rdmapool::testing
