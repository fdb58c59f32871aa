#include <rdmapool/rdmapool_cache.h>

#include "tests/rdma/cache/fixtures.h"
// After the C++ headers.
#include <rdmapool/rdmapool.h>

namespace rdmapool::testing {
namespace {

using CacheInC = CacheTest;

TEST_F(CacheInC, HitsMissesAndRefusesToDestroyWhileLeased) {
  const Mapping memory(2 * kPage);
  rdmapool_cache* handle = nullptr;
  ASSERT_EQ(rdmapool_cache_create(device.pd(), nullptr, &handle), 0);
  const auto acquire = [&] {
    rdmapool_lease* held = nullptr;
    EXPECT_EQ(rdmapool_cache_acquire(handle, memory.data(), 100, IBV_ACCESS_LOCAL_WRITE, &held), 0);
    return held;
  };

  rdmapool_lease* old = acquire();
  EXPECT_EQ(rdmapool_lease_lkey(old), 1U);
  EXPECT_EQ(rdmapool_lease_rkey(old), 1 + StubDevice::kRemoteKeyOffset);
  EXPECT_EQ(rdmapool_lease_mr(old)->addr, memory.data());
  EXPECT_EQ(rdmapool_lease_access(old), IBV_ACCESS_LOCAL_WRITE);
  rdmapool_lease_release(acquire());
  map_over(memory.data(), kPage);
  rdmapool_lease* fresh = acquire();
  EXPECT_EQ(rdmapool_lease_lkey(fresh), 2U);
  rdmapool_lease_release(fresh);
  EXPECT_EQ(rdmapool_cache_destroy(handle), EBUSY);

  EXPECT_EQ(rdmapool_cache_invalidate(handle, memory.data(), 1), 0);
  rdmapool_lease_release(acquire());
  EXPECT_EQ(rdmapool_cache_flush(handle), 0);
  rdmapool_cache_stats stats{};
  ASSERT_EQ(rdmapool_cache_get_stats(handle, &stats, sizeof stats), 0);
  EXPECT_EQ(stats.hits, 1U);
  EXPECT_EQ(stats.misses, 3U);
  EXPECT_EQ(stats.invalidations, 3U);
  EXPECT_EQ(stats.leases, 1U);

  rdmapool_cache_stats older{.misses = 99};
  ASSERT_EQ(rdmapool_cache_get_stats(handle, &older, sizeof older.hits), 0);
  EXPECT_EQ(older.hits, 1U);
  EXPECT_EQ(older.misses, 99U);

  rdmapool_lease_release(old);
  EXPECT_EQ(rdmapool_cache_destroy(handle), 0);
}

TEST_F(CacheInC, RefusesBadArguments) {
  rdmapool_cache* handle = nullptr;
  EXPECT_EQ(rdmapool_cache_create(nullptr, nullptr, &handle), EINVAL);
  EXPECT_EQ(rdmapool_cache_create(device.pd(), nullptr, nullptr), EINVAL);
  EXPECT_EQ(rdmapool_cache_create(device.pd(), "colour=red", &handle), EINVAL);
  ASSERT_EQ(rdmapool_cache_create(device.pd(), "max_entries=0", &handle), 0);

  char byte = 0;
  rdmapool_lease* held = nullptr;
  EXPECT_EQ(rdmapool_cache_acquire(nullptr, &byte, 1, 0, &held), EINVAL);
  EXPECT_EQ(rdmapool_cache_acquire(handle, &byte, 1, 0, nullptr), EINVAL);
  EXPECT_EQ(rdmapool_cache_acquire(handle, &byte, 0, 0, &held), EINVAL);
  EXPECT_EQ(rdmapool_cache_acquire(handle, &byte, 1, -1, &held), EINVAL);
  EXPECT_EQ(rdmapool_cache_invalidate(handle, nullptr, 1), EINVAL);
  ASSERT_EQ(rdmapool_cache_acquire(handle, &byte, 1, 0, &held), 0);
  EXPECT_EQ(rdmapool_cache_destroy(handle), EBUSY);
  rdmapool_lease_release(held);
  EXPECT_EQ(device.live, 0U);
  rdmapool_lease_release(nullptr);
  EXPECT_EQ(rdmapool_lease_mr(nullptr), nullptr);
  EXPECT_EQ(rdmapool_lease_access(nullptr), 0);
  EXPECT_EQ(rdmapool_cache_destroy(handle), 0);
  EXPECT_EQ(rdmapool_cache_destroy(nullptr), 0);
}

TEST_F(CacheInC, AFailureSetsTheLastError) {
  const auto says = [](int code, std::string_view words) {
    return code != 0 && std::string_view(rdmapool_last_error()).find(words) != std::string::npos;
  };
  rdmapool_cache* handle = nullptr;
  EXPECT_TRUE(says(rdmapool_cache_flush(nullptr), "NULL"));
  EXPECT_TRUE(says(rdmapool_cache_create(device.pd(), "colour=red", &handle), "colour"));
  ASSERT_EQ(rdmapool_cache_create(device.pd(), "max_entries=0", &handle), 0);
  char byte = 0;
  rdmapool_lease* held = nullptr;
  EXPECT_TRUE(says(rdmapool_cache_acquire(handle, &byte, 0, 0, &held), "empty"));
  ASSERT_EQ(rdmapool_cache_acquire(handle, &byte, 1, 0, &held), 0);
  EXPECT_TRUE(says(rdmapool_cache_destroy(handle), "leases"));
  EXPECT_TRUE(says(rdmapool_cache_invalidate(handle, nullptr, 1), "null"));
  rdmapool_lease_release(held);
  EXPECT_EQ(rdmapool_cache_destroy(handle), 0);
}

}  // namespace
}  // namespace rdmapool::testing
