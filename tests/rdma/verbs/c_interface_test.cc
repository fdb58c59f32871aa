#include "tests/rdma/verbs/c_fixture.h"

namespace rdmapool::testing {
namespace {

TEST_F(CInterface, ABufferCarriesItsKeys) {
  ASSERT_EQ(create(nullptr), 0);
  for (int round = 0; round < 3; ++round) {
    ASSERT_EQ(rdmapool_alloc(pool, 1000, &buffer), 0);
    ASSERT_EQ(registered.size(), 1);
    const ibv_mr& mr = **registered.begin();
    EXPECT_EQ(buffer.length, 1000);
    EXPECT_EQ(buffer.lkey, mr.lkey);
    EXPECT_EQ(buffer.rkey, mr.rkey);
    uint32_t lkey = 0;
    uint32_t rkey = 0;
    EXPECT_EQ(rdmapool_keys(pool, static_cast<char*>(buffer.addr) + 999, &lkey, &rkey), 0);
    EXPECT_EQ(std::pair(lkey, rkey), std::pair(mr.lkey, mr.rkey));
    EXPECT_EQ(rdmapool_keys(pool, &lkey, &lkey, nullptr), EINVAL);
    EXPECT_EQ(rdmapool_destroy(pool), EBUSY);
    EXPECT_EQ(rdmapool_free(pool, static_cast<char*>(buffer.addr) + 64), EINVAL);
    EXPECT_EQ(rdmapool_free(pool, buffer.addr), 0);
    EXPECT_EQ(rdmapool_free(pool, buffer.addr), EINVAL);
  }
  EXPECT_EQ(rdmapool_trim(pool), 0);
  EXPECT_TRUE(registered.empty());
}

TEST_F(CInterface, AlignedAndZeroed) {
  ASSERT_EQ(create("strategy=buddy"), 0);
  for (int round = 0; round < 2; ++round) {
    ASSERT_EQ(rdmapool_alloc_aligned(pool, 10, 65536, RDMAPOOL_ZERO, &buffer), 0);
    EXPECT_EQ(number(buffer.addr) % 65536, 0);
    EXPECT_EQ(std::exchange(static_cast<char*>(buffer.addr)[9], 'x'), 0);
    EXPECT_EQ(rdmapool_free(pool, buffer.addr), 0);
  }
  EXPECT_EQ(rdmapool_alloc_aligned(pool, 10, 3, 0, &buffer), EINVAL);
  EXPECT_EQ(rdmapool_alloc_aligned(pool, 10, 64, 2, &buffer), EINVAL);
}

TEST_F(CInterface, BadArgumentsAreErrorsWithMessages) {
  EXPECT_EQ(create("max_size=1,5G"), EINVAL);
  EXPECT_TRUE(last_error_has("\"5G\" is not key=value"));
  EXPECT_EQ(create("strategy=jemalloc"), ENOTSUP);
  EXPECT_TRUE(last_error_has("pkg-config --libs rdmapool-jemalloc"));
  EXPECT_EQ(rdmapool_create(pd(), IBV_ACCESS_ZERO_BASED, nullptr, &pool), EINVAL);
  EXPECT_EQ(rdmapool_create(nullptr, 0, nullptr, &pool), EINVAL);
  ASSERT_EQ(create(""), 0);
  EXPECT_EQ(rdmapool_alloc(pool, 0, &buffer), EINVAL);
  EXPECT_EQ(rdmapool_alloc(pool, SIZE_MAX, &buffer), ENOMEM);
  EXPECT_EQ(rdmapool_alloc(pool, 1, nullptr), EINVAL);
  EXPECT_EQ(rdmapool_alloc(nullptr, 1, &buffer), EINVAL);
  EXPECT_EQ(rdmapool_free(nullptr, &buffer), EINVAL);
  EXPECT_EQ(rdmapool_free(pool, nullptr), EINVAL);
}

TEST_F(CInterface, ARefusedPreallocationIsAnError) {
  refuse_with = ENOMEM;
  EXPECT_EQ(create("preallocate=2M,max_size=4M"), ENOMEM);
  refuse_with = 0;
  ASSERT_EQ(create("preallocate=2M,max_size=4M"), 0);
  EXPECT_EQ(stats().registered_bytes, 2 * kMiB);
  EXPECT_EQ(registered.size(), 1);
}

TEST_F(CInterface, LimitsChangeAndTicksTrim) {
  ASSERT_EQ(create("max_unused=0,trim_delay=1h"), 0);
  ASSERT_EQ(rdmapool_alloc(pool, 4096, &buffer), 0);
  EXPECT_EQ(stats().in_use_bytes, 4096);
  EXPECT_EQ(rdmapool_free(pool, buffer.addr), 0);
  int more = 0;
  EXPECT_EQ(rdmapool_tick(pool, &more), 0);
  EXPECT_EQ(more, 1);
  EXPECT_EQ(stats().unused_bytes, kMiB);
  EXPECT_EQ(rdmapool_configure(pool, "strategy=buddy"), EINVAL);
  EXPECT_EQ(rdmapool_configure(pool, "trim_delay=0"), 0);
  EXPECT_EQ(stats().registered_bytes, 0);
}

}  // namespace
}  // namespace rdmapool::testing
