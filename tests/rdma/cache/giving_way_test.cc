// Idle entries make room for the process's other registrations.
#include <rdmapool/pool.h>
#include <rdmapool/rdmapool_cache.h>

#include <thread>

#include "tests/rdma/cache/fixtures.h"

namespace rdmapool::testing {
namespace {

class GivingWay : public CacheTest {
 protected:
  static constexpr size_t kEntries = 64;
  static constexpr size_t kEntryBytes = 128 * kKiB;

  GivingWay() { device.capacity_bytes = kEntries * kEntryBytes; }

  char* entry(size_t index) const { return cached.data() + index * kEntryBytes; }
  void fill() {
    for (size_t i = 0; i < kEntries; ++i) key(entry(i), kEntryBytes);
  }
  Result<std::shared_ptr<MemoryRegion>> region(size_t bytes) const {
    return MemoryRegion::create(domain, {reinterpret_cast<std::byte*>(other.data()), bytes}, {});
  }

  const std::shared_ptr<ProtectionDomain> domain = ProtectionDomain::borrow(StubDevice::pd());
  const Mapping cached{kEntries * kEntryBytes};
  const Mapping other{kEntries * kEntryBytes};
};

TEST_F(GivingWay, ToAPool) {
  const auto pool = std::move(*Pool::create({}));
  ASSERT_TRUE(pool->attach(domain));
  fill();
  EXPECT_TRUE(pool->allocate(kPage));
  EXPECT_GT(cache->stats().evictions, 0U);
  EXPECT_GT(cache->stats().entries, 0U);
}

TEST_F(GivingWay, ToARegionOldestFirstAndNeverALease) {
  const Lease held = lease(entry(0), kEntryBytes);
  fill();
  EXPECT_TRUE(region(kEntryBytes));
  EXPECT_EQ(cache->stats().evictions, 1U);
  EXPECT_EQ(key(entry(2), kEntryBytes), 3U);

  const auto too_large = region(other.size());
  ASSERT_FALSE(too_large);
  EXPECT_EQ(too_large.error().code(), ENOMEM);
  EXPECT_EQ(device.live, 1U);
  EXPECT_EQ(key(entry(0), kEntryBytes), raw(held.lkey()));
}

TEST_F(GivingWay, NotForOtherFailures) {
  fill();
  device.fail_with = EFAULT;
  EXPECT_FALSE(region(kPage));
  EXPECT_EQ(device.live, kEntries);
}

TEST_F(GivingWay, ToAnotherCacheOnceThatHasNothingIdle) {
  fill();
  const auto second = std::move(*RegistrationCache::create(domain));
  EXPECT_TRUE(second->acquire(other.data(), kEntryBytes, {}));
  EXPECT_TRUE(second->acquire(other.data() + kEntryBytes, kEntryBytes, {}));
  EXPECT_EQ(cache->stats().evictions, 1U);
  EXPECT_EQ(second->stats().evictions, 1U);
}

TEST_F(GivingWay, EntriesOfMemoryThatHasGoneAreDroppedFirst) {
  const auto second = std::move(*RegistrationCache::create(domain));
  ASSERT_TRUE(second->acquire(other.data(), kEntryBytes, {}));
  for (size_t i = 1; i < kEntries; ++i) key(entry(i), kEntryBytes);
  map_over(entry(kEntries - 1), kEntryBytes);
  EXPECT_TRUE(second->acquire(other.data() + kEntryBytes, kEntryBytes, {}));
  EXPECT_EQ(cache->stats().evictions + second->stats().evictions, 0U);
}

TEST_F(GivingWay, NotInAChild) {
  fill();
  EXPECT_TRUE(passes_in_child([&] {
    EXPECT_FALSE(region(kPage));
    EXPECT_FALSE(cache->acquire(other.data(), kPage, {}));
    EXPECT_EQ(device.live, kEntries);
  }));
}

TEST_F(GivingWay, WhileCachesComeAndGo) {
  const std::jthread refused([&](const std::stop_token& stop) {
    const Mapping too_large(2 * other.size());
    const std::span memory(reinterpret_cast<std::byte*>(too_large.data()), too_large.size());
    while (!stop.stop_requested()) EXPECT_FALSE(MemoryRegion::create(domain, memory, {}));
  });
  device.on_deregister = [](const ibv_mr&) { std::this_thread::yield(); };
  for (int round = 0; round < 100; ++round) {
    rdmapool_cache* handle = nullptr;
    ASSERT_EQ(rdmapool_cache_create(device.pd(), "max_entries=8", &handle), 0);
    for (size_t i = 0; i < 8; ++i) {
      rdmapool_lease* held = nullptr;
      ASSERT_EQ(rdmapool_cache_acquire(handle, entry(i), kEntryBytes, 0, &held), 0);
      rdmapool_lease_release(held);
    }
    ASSERT_EQ(rdmapool_cache_destroy(handle), 0);
    ASSERT_EQ(device.live, 0U);
  }
}

}  // namespace
}  // namespace rdmapool::testing
