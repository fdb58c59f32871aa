// Hits, leases, eviction and settings.
#include <vector>

#include "tests/rdma/cache/fixtures.h"

namespace rdmapool::testing {
namespace {

using Cache = CacheTest;

constexpr Access kPeerWrites = Access::kLocalWrite | Access::kRemoteWrite;

TEST_F(Cache, ARangeInsideACachedOneIsAHit) {
  const Mapping memory(8 * kPage);
  const uint32_t first = key(memory.page(1), 4 * kPage);
  EXPECT_EQ(key(memory.page(1), 4 * kPage), first);
  EXPECT_EQ(key(memory.page(3) + 5, 100), first);
  EXPECT_NE(key(memory.page(1), 4 * kPage + 1), first);
  EXPECT_NE(key(memory.page(1) - 1, 2), first);
  const CacheStats stats = cache->stats();
  EXPECT_EQ(stats.hits, 2U);
  EXPECT_EQ(stats.misses, 3U);
  EXPECT_EQ(stats.entries, 2U);  // The second has replaced the first.
  EXPECT_EQ(stats.cached_bytes, (5 + 2) * kPage);
}

TEST_F(Cache, AHitNeedsEnoughAccessAndTheSameBehaviour) {
  const Mapping memory(kPage);
  const uint32_t read_only = key(memory.data(), kPage, Access::kRemoteRead);
  EXPECT_EQ(key(memory.data(), kPage, Access::kNone), read_only);
  const uint32_t writable = key(memory.data(), kPage, kPeerWrites);
  EXPECT_NE(writable, read_only);
  EXPECT_EQ(key(memory.data(), kPage, Access::kLocalWrite), writable);
  EXPECT_EQ(key(memory.data(), kPage, Access::kRemoteRead), read_only);
  EXPECT_EQ(cache->acquire(memory.data(), kPage, Access::kRemoteWrite).error().code(), EINVAL);

  cache->flush();
  const uint32_t relaxed = key(memory.data(), kPage, kPeerWrites | Access::kRelaxedOrdering);
  EXPECT_NE(key(memory.data(), kPage, kPeerWrites), relaxed);
  const uint32_t zero_based = key(memory.data(), kPage, kPeerWrites | Access::kZeroBased);
  EXPECT_NE(key(memory.data() + 8, 8, kPeerWrites | Access::kZeroBased), zero_based);
}

TEST_F(Cache, APeerIsGivenOnlyTheBytesThatWereNamed) {
  const Mapping memory(kPage);
  ibv_mr last{};
  device.on_register = [&last](const ibv_mr& region) { last = region; };
  key(memory.data() + 100, 50, Access::kLocalWrite);
  EXPECT_EQ(last.addr, memory.data());
  EXPECT_EQ(last.length, kPage);
  key(memory.data() + 100, 50, kPeerWrites);
  EXPECT_EQ(last.addr, memory.data() + 100);
  EXPECT_EQ(last.length, 50U);
}

TEST_F(Cache, ALeaseGivesItsRegistrationAndThatOnesAccess) {
  constexpr Access kBinds = Access::kLocalWrite | Access::kMemoryWindowBind;
  const Mapping cached(kPage);
  const Mapping uncached(kPage, MAP_SHARED | MAP_ANONYMOUS);
  for (const char* address : {cached.data(), uncached.data()}) {
    Lease held = lease(address, kPage, kBinds);
    const Lease narrower = lease(address, 1, Access::kNone);
    EXPECT_EQ(narrower.access(), address == cached.data() ? kBinds : Access::kNone);
    cache->flush();
    EXPECT_EQ(held.mr()->addr, address);
    EXPECT_EQ(held.mr()->lkey, raw(held.lkey()));
    EXPECT_EQ(held.access(), kBinds);
    held.release();
    EXPECT_EQ(held.mr(), nullptr);
    EXPECT_EQ(held.access(), Access::kNone);
  }
}

TEST_F(Cache, TheLastLeaseDeregistersADroppedEntry) {
  const Mapping memory(kPage);
  const Mapping shared(kPage, MAP_SHARED | MAP_ANONYMOUS);
  for (const char* address : {memory.data(), shared.data()}) {
    Lease first = lease(address, 1);
    Lease copy = first;
    EXPECT_EQ(copy.keys(), first.keys());
    EXPECT_EQ(raw(copy.rkey()), raw(copy.lkey()) + StubDevice::kRemoteKeyOffset);
    EXPECT_EQ(cache->stats().leases, 2U);
    cache->flush();
    first.release();
    first.release();
    EXPECT_FALSE(first);
    EXPECT_EQ(device.live, 1U);
    copy = {};
    EXPECT_EQ(device.live, 0U);
  }
}

TEST_F(Cache, EvictsTheLeastRecentlyUsedUnderEitherLimit) {
  for (const CacheSettings& limit : {CacheSettings{.max_entries = 3}, {.max_size = 3 * kPage}}) {
    open(limit);
    const Mapping memory(4 * kPage);
    const std::array keys{key(memory.page(0), 1), key(memory.page(1), 1), key(memory.page(2), 1)};
    key(memory.page(0), 1);
    key(memory.page(3), 1);
    EXPECT_EQ(cache->stats().evictions, 1U);
    EXPECT_EQ(device.live, 3U);
    EXPECT_EQ(key(memory.page(0), 1), keys[0]);
    EXPECT_EQ(key(memory.page(2), 1), keys[2]);
    EXPECT_NE(key(memory.page(1), 1), keys[1]);
  }
}

TEST_F(Cache, WhatCannotFitIsUncachedAndEvictsNothing) {
  open({.max_size = 3 * kPage});
  const Mapping memory(8 * kPage);
  const Lease held = lease(memory.page(0), 2 * kPage);
  key(memory.page(2), kPage);
  key(memory.page(4), 2 * kPage);
  key(memory.page(4), 4 * kPage);
  EXPECT_EQ(cache->stats().uncached_full, 2U);
  EXPECT_EQ(cache->stats().evictions, 0U);
  EXPECT_EQ(device.live, 2U);
  EXPECT_FALSE(is_enrolled(memory.page(4)));
}

TEST_F(Cache, EvictsWhenTheDeviceRefuses) {
  device.capacity = 2;
  const Mapping memory(4 * kPage);
  key(memory.page(0), 1);
  const uint32_t newer = key(memory.page(1), 1);
  const Lease third = lease(memory.page(2), 1);
  EXPECT_EQ(cache->stats().evictions, 1U);
  const Lease second = lease(memory.page(1), 1);
  EXPECT_EQ(raw(second.lkey()), newer);
  EXPECT_EQ(cache->acquire(memory.page(3), 1, Access::kNone).error().code(), ENOMEM);
  EXPECT_EQ(cache->stats().entries, 2U);
}

TEST_F(Cache, OtherFailuresEvictNothing) {
  const Mapping memory(2 * kPage);
  key(memory.page(0), 1);
  device.fail_with = EFAULT;
  EXPECT_EQ(cache->acquire(memory.page(1), 1, Access::kNone).error().code(), EFAULT);
  EXPECT_EQ(cache->acquire(nullptr, 1, Access::kNone).error().code(), EINVAL);
  EXPECT_EQ(cache->acquire(memory.data(), 0, Access::kNone).error().code(), EINVAL);
  EXPECT_EQ(cache->acquire(memory.data(), SIZE_MAX, Access::kNone).error().code(), EINVAL);
  EXPECT_EQ(cache->stats().entries, 1U);
  EXPECT_EQ(cache->stats().misses, 1U);
}

TEST_F(Cache, InvalidateDropsEntriesThatShareAPage) {
  const Mapping memory(2 * kPage);
  const uint32_t touched = key(memory.page(0), 10, kPeerWrites);
  const uint32_t apart = key(memory.page(1), 10, kPeerWrites);
  ASSERT_TRUE(cache->invalidate(memory.page(1) - 1, 1));
  EXPECT_EQ(cache->stats().invalidations, 1U);
  EXPECT_EQ(device.live, 1U);
  EXPECT_NE(key(memory.page(0), 10, kPeerWrites), touched);
  EXPECT_EQ(key(memory.page(1), 10, kPeerWrites), apart);
}

// With remote access, so that no entries are merged.
TEST_F(Cache, AgreesWithASimpleModel) {
  constexpr size_t kPages = 48;
  constexpr size_t kMaxEntries = 24;
  struct Modelled {
    size_t first, end;
    uint32_t key;
  };
  open({.max_entries = kMaxEntries});
  const Mapping memory(kPages * kPage);
  std::vector<Modelled> model;  // Least recently used first.
  std::mt19937 random(1);
  for (int step = 0; step < 4000; ++step) {
    const size_t first = random() % kPages;
    const size_t end = std::min<size_t>(kPages, first + 1 + random() % 4);
    if (random() % 32 == 0) {
      map_over(memory.page(first), (end - first) * kPage);
      std::erase_if(model, [&](const Modelled& m) { return m.first < end && first < m.end; });
      continue;
    }
    const auto covers = [&](const Modelled& m) { return m.first <= first && end <= m.end; };
    const uint32_t newest = device.registrations;
    Modelled used{first, end, key(memory.page(first), (end - first) * kPage, kPeerWrites)};
    if (std::any_of(model.begin(), model.end(), covers)) {
      const auto hit = std::find_if(model.begin(), model.end(),
                                    [&](const Modelled& m) { return m.key == used.key; });
      ASSERT_TRUE(hit != model.end() && covers(*hit)) << "step " << step;
      used = *hit;
      model.erase(hit);
    } else {
      ASSERT_EQ(used.key, newest + 1) << "step " << step;
      if (model.size() == kMaxEntries) model.erase(model.begin());
    }
    model.push_back(used);
    ASSERT_EQ(device.live, model.size());
  }
  EXPECT_GT(cache->stats().evictions, 0U);
}

TEST(CacheSettingsText, IsRead) {
  const auto parsed = parse_cache_settings("max_entries=7, max_size = 2M,concurrent_unmap=no,");
  ASSERT_TRUE(parsed);
  EXPECT_EQ(parsed->max_entries, 7U);
  EXPECT_EQ(parsed->max_size, 2 * kMiB);
  EXPECT_FALSE(parsed->concurrent_unmap);
  EXPECT_TRUE(parse_cache_settings("")->concurrent_unmap);
}

TEST(CacheSettingsText, AnErrorQuotesTheSetting) {
  for (const std::string item : {"size=1", "max_entries", "max_entries=", "max_entries=-1",
                                 "max_entries=1x", "max_size=big", "concurrent_unmap=maybe"}) {
    const auto parsed = parse_cache_settings("max_size=1M," + item);
    ASSERT_FALSE(parsed) << item;
    EXPECT_EQ(parsed.error().code(), EINVAL);
    EXPECT_NE(std::string(parsed.error().message()).find(item), std::string::npos);
  }
}

// In a child, because what leaks would keep the monitor running for the other tests.
TEST_F(Cache, ALeaseThatOutlivesItsCacheIsStillSafe) {
  EXPECT_TRUE(passes_in_child([this] {
    open({});
    const Mapping leased(kPage);
    const Mapping idle(kPage);
    Lease held = lease(leased.data(), kPage);
    key(idle);
    cache.reset();
    EXPECT_EQ(device.live, 1U);
    map_over(leased.data(), kPage);
    held.release();
    EXPECT_EQ(device.live, 0U);
  }));
}

}  // namespace
}  // namespace rdmapool::testing
