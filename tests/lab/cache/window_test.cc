// A memory window on a lease, on real verbs.
#include <gtest/gtest.h>
#include <rdmapool/registration_cache.h>

#include <cstring>

#include "tests/lab/cache/loopback.h"

namespace rdmapool::testing {
namespace {

TEST(WindowOnALease, OpensItsBytesAndNotThoseOfAnOverlappingEntry) {
  constexpr Access kBinds = Access::kLocalWrite | Access::kMemoryWindowBind;
  constexpr std::string_view kText = "through a window";
  const auto device = Device::open();
  ASSERT_TRUE(device) << device.error().message();
  const auto domain = *ProtectionDomain::allocate(*device);
  const auto cache = std::move(*RegistrationCache::create(domain));
  Loopback link(domain);
  const Mapping memory(10 * kPage);
  char* const offered = memory.page(9) + 100;
  std::memcpy(offered, kText.data(), kText.size());

  ASSERT_TRUE(cache->acquire(memory.page(0), 8 * kPage, kBinds));
  const auto lease = cache->acquire(memory.page(2), 8 * kPage, kBinds);
  ASSERT_TRUE(lease) << lease.error().message();
  EXPECT_EQ(lease->mr()->length, 8 * kPage);
  EXPECT_EQ(lease->access(), kBinds);

  const std::unique_ptr<ibv_mw, int (*)(ibv_mw*)> window(ibv_alloc_mw(domain->get(), IBV_MW_TYPE_1),
                                                         ibv_dealloc_mw);
  ASSERT_NE(window, nullptr) << std::strerror(errno);
  link.bind(window.get(), lease->mr(), offered, kText.size());
  const RemoteKey key{window->rkey};
  EXPECT_EQ(link.read(offered, kText.size(), key), kText);
  EXPECT_EQ(link.read(memory.page(0), 1, key), std::nullopt);
}

}  // namespace
}  // namespace rdmapool::testing
