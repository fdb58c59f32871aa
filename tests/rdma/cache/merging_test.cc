// Overlapping ranges share registrations, unless a peer would gain by it.
#include <deque>
#include <map>
#include <thread>

#include "tests/rdma/cache/fixtures.h"

namespace rdmapool::testing {
namespace {

class Merging : public CacheTest {
 protected:
  static constexpr size_t kArrayBytes = 64 * kMiB;
  static constexpr size_t kWindowBytes = kMiB;

  Merging() {
    device.on_register = [this](const ibv_mr& region) {
      const std::lock_guard lock(mutex_);
      live_[region.lkey] = {static_cast<const char*>(region.addr), region.length};
      peak_bytes = std::max(peak_bytes, device.live_bytes.load());
    };
    device.on_deregister = [this](const ibv_mr& region) {
      const std::lock_guard lock(mutex_);
      live_.erase(region.lkey);
    };
  }

  // Empty if the lease's key is not valid.
  std::span<const char> registered(const Lease& held) {
    const std::lock_guard lock(mutex_);
    const auto found = live_.find(raw(held.lkey()));
    return found != live_.end() ? found->second : std::span<const char>();
  }

  bool covers(const Lease& held, std::span<const char> window) {
    const std::span<const char> all = registered(held);
    return !all.empty() && all.data() <= window.data() &&
           window.data() + window.size() <= all.data() + all.size();
  }

  Lease pages(size_t first, size_t end, Access access = Access::kLocalWrite) {
    return lease(array.page(first), (end - first) * kPage, access);
  }

  std::span<const char> random_window(std::mt19937& random) const {
    return {array.data() + random() % (kArrayBytes - kWindowBytes), 1 + random() % kWindowBytes};
  }

  void use_random_windows(size_t count) {
    std::mt19937 random(1);
    for (size_t i = 0; i < count; ++i) {
      const std::span window = random_window(random);
      ASSERT_TRUE(covers(lease(window.data(), window.size()), window));
    }
  }

  // Returns the bytes asked for.
  size_t slide(size_t step_bytes, bool upwards) {
    size_t asked_bytes = 0;
    for (size_t offset = 0; offset + kWindowBytes <= kArrayBytes; offset += step_bytes) {
      key(array.data() + (upwards ? offset : kArrayBytes - kWindowBytes - offset), kWindowBytes);
      asked_bytes += kWindowBytes;
    }
    return asked_bytes;
  }

  const Mapping array{kArrayBytes};
  size_t peak_bytes = 0;

 private:
  std::mutex mutex_;
  std::map<uint32_t, std::span<const char>> live_;
};

TEST_F(Merging, RandomWindowsLockLittleMoreThanTheirArray) {
  use_random_windows(5000);
  EXPECT_LE(device.live_bytes, kArrayBytes * 3 / 2);
  EXPECT_LE(peak_bytes, 2 * kArrayBytes);
  EXPECT_EQ(cache->stats().evictions + cache->stats().invalidations, 0U);
}

TEST_F(Merging, ASlidingWindowCostsAMultipleOfWhatItAsksFor) {
  for (const size_t step_bytes : {kWindowBytes / 16, kWindowBytes / 2}) {
    for (const bool upwards : {true, false}) {
      open({});
      device.attempted_bytes = 0;
      const size_t asked_bytes = slide(step_bytes, upwards);
      EXPECT_LE(device.attempted_bytes, 3 * asked_bytes);
      EXPECT_LE(device.live_bytes, kArrayBytes * 7 / 4);
      const uint32_t registrations = device.registrations;
      slide(step_bytes, upwards);
      EXPECT_EQ(device.registrations, registrations);
    }
  }
}

TEST_F(Merging, AHeldLeaseOutlivesTheEntryThatWasReplaced) {
  Lease held = pages(0, 8);
  const Lease merged = pages(2, 10);
  EXPECT_EQ(registered(merged).size(), 10 * kPage);
  EXPECT_EQ(registered(held).size(), 8 * kPage);
  EXPECT_EQ(pages(0, 8).lkey(), merged.lkey());
  EXPECT_EQ(cache->stats().entries, 1U);
  held.release();
  EXPECT_EQ(device.live, 1U);
}

TEST_F(Merging, ReplacingAnyPageDropsTheMergedEntry) {
  pages(0, 8).release();
  const Lease merged = pages(2, 10);
  ASSERT_EQ(pages(0, 1).lkey(), merged.lkey());
  map_over(array.page(0), kPage);
  EXPECT_NE(pages(0, 1).lkey(), merged.lkey());
}

TEST_F(Merging, ARemoteKeyOpensOnlyWhatOneAcquireNamed) {
  for (const Access right : {Access::kRemoteRead, Access::kRemoteWrite, Access::kRemoteAtomic,
                             Access::kMemoryWindowBind}) {
    open({});
    const Access remote = Access::kLocalWrite | right;
    const Lease first = pages(0, 8, remote);
    EXPECT_EQ(registered(pages(1, 9, remote)).size(), 8 * kPage);
    EXPECT_EQ(registered(pages(2, 10)).size(), 8 * kPage);
    EXPECT_EQ(registered(pages(3, 11, remote)).size(), 8 * kPage);
    pages(0, 16, remote).release();
    EXPECT_EQ(pages(0, 8, remote).rkey(), first.rkey());
  }
}

TEST_F(Merging, LeavesOtherAccessAndMereNeighboursAlone) {
  pages(0, 8, Access::kNone).release();
  pages(1, 9).release();
  pages(20, 22).release();
  pages(21, 23).release();
  EXPECT_EQ(cache->stats().entries, 4U);
  EXPECT_EQ(device.live_bytes, (8 + 8 + 2 + 2) * kPage);
}

TEST_F(Merging, ARefusedMergeFallsBackToTheRangeAndEvictsNothing) {
  const LocalKey first = pages(0, 8).lkey();
  device.capacity_bytes = 16 * kPage;
  EXPECT_EQ(registered(pages(2, 10)).size(), 8 * kPage);
  EXPECT_EQ(device.attempted_bytes, (8 + 10 + 8) * kPage);
  EXPECT_EQ(pages(0, 8).lkey(), first);
  EXPECT_EQ(cache->stats().uncached, 0U);
}

TEST_F(Merging, RefusedMergesCostAMultipleOfWhatIsAskedFor) {
  device.capacity_bytes = 8 * kWindowBytes;
  const size_t asked_bytes = slide(kWindowBytes / 16, true);
  EXPECT_LE(device.attempted_bytes, 6 * asked_bytes);
}

TEST_F(Merging, TheLimitsHoldEvenDuringAMerge) {
  open({.max_entries = 12, .max_size = 8 * kMiB});
  use_random_windows(1000);
  EXPECT_LE(peak_bytes, 8 * kMiB);
  EXPECT_LE(device.live, 12U);
  EXPECT_EQ(cache->stats().uncached, 0U);
}

TEST_F(Merging, AFullCacheEvictsWhatTheMergeReplaces) {
  open({.max_size = 16 * kPage});
  const LocalKey unrelated = pages(20, 24).lkey();
  pages(0, 8).release();
  EXPECT_EQ(registered(pages(2, 10)).size(), 10 * kPage);
  EXPECT_EQ(pages(20, 24).lkey(), unrelated);
}

TEST_F(Merging, LeasesStayValidWhileOtherThreadsMerge) {
  const auto work = [&](unsigned seed) {
    std::mt19937 random(seed);
    std::deque<std::pair<Lease, std::span<const char>>> in_flight;
    for (int round = 1; round <= 1000; ++round) {
      const std::span window = random_window(random);
      in_flight.emplace_back(lease(window.data(), window.size()), window);
      ASSERT_TRUE(covers(in_flight.front().first, in_flight.front().second));
      if (in_flight.size() > 8) in_flight.pop_front();
      if (round % 300 == 0) cache->flush();
    }
  };
  {
    const std::jthread first(work, 1);
    const std::jthread second(work, 2);
  }
  EXPECT_EQ(cache->stats().entries, device.live);
}

}  // namespace
}  // namespace rdmapool::testing
