// Partitions, devices and queues, from C.
#include <poll.h>
#include <sys/mman.h>

#include <thread>

#include "tests/rdma/verbs/c_fixture.h"

namespace rdmapool::testing {
namespace {

constexpr int kRemoteWritable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

TEST_F(CInterface, APartitionHasItsOwnAccessAndLimits) {
  ASSERT_EQ(create("max_size=64M"), 0);
  unsigned partition = 0;
  ASSERT_EQ(rdmapool_add_partition(pool, kRemoteWritable, kMiB, kMiB, &partition), 0);
  EXPECT_EQ(last_access, kRemoteWritable);
  ASSERT_EQ(rdmapool_alloc_in(pool, partition, kMiB, 0, 0, &buffer), 0);
  ibv_mr* mr = nullptr;
  int access = 0;
  EXPECT_EQ(rdmapool_mr(pool, buffer.addr, RDMAPOOL_FIRST_DEVICE, &mr, &access), 0);
  EXPECT_EQ(std::set{mr}, registered);
  EXPECT_EQ(access, kRemoteWritable);

  rdmapool_buffer second{};
  EXPECT_EQ(rdmapool_alloc_in(pool, partition, 1, 0, 0, &second), ENOMEM);
  EXPECT_EQ(rdmapool_alloc_in(pool, 256 + partition, 1, 0, 0, &second), EINVAL);
  EXPECT_EQ(rdmapool_set_limits(pool, partition, 0, SIZE_MAX), 0);
  ASSERT_EQ(rdmapool_alloc_in(pool, partition, 1, 0, 0, &second), 0);
  EXPECT_EQ(rdmapool_remove_partition(pool, partition), EBUSY);
  for (void* address : {buffer.addr, second.addr}) EXPECT_EQ(rdmapool_free(pool, address), 0);
  EXPECT_EQ(rdmapool_remove_partition(pool, partition), 0);
  EXPECT_TRUE(registered.empty());
  EXPECT_EQ(rdmapool_add_partition(pool, 0, 0, SIZE_MAX, nullptr), EINVAL);
}

TEST_F(CInterface, EachDeviceHasItsOwnKeys) {
  ASSERT_EQ(create("max_size=64M"), 0);
  ASSERT_EQ(rdmapool_alloc(pool, 100, &buffer), 0);
  ibv_pd other{};
  unsigned device = 0;
  ASSERT_EQ(rdmapool_attach(pool, &other, &device), 0);
  ibv_mr* mr = nullptr;
  uint32_t lkey = 0;
  uint32_t rkey = 0;
  ASSERT_EQ(rdmapool_mr(pool, buffer.addr, device, &mr, nullptr), 0);
  EXPECT_EQ(mr->pd, &other);
  EXPECT_EQ(rdmapool_device_keys(pool, buffer.addr, device, &lkey, &rkey), 0);
  EXPECT_EQ(std::pair(lkey, rkey), std::pair(mr->lkey, mr->rkey));
  EXPECT_EQ(rdmapool_device_keys(pool, buffer.addr, 256, &lkey, &rkey), EINVAL);
  EXPECT_EQ(rdmapool_detach(pool, 256), 0);
  EXPECT_EQ(registered.size(), 2);
  EXPECT_EQ(rdmapool_detach(pool, device), 0);
  EXPECT_EQ(registered.size(), 1);
  EXPECT_EQ(rdmapool_mr(pool, buffer.addr, device, &mr, nullptr), 0);
  EXPECT_EQ(mr, nullptr);
  EXPECT_EQ(rdmapool_free(pool, buffer.addr), 0);
}

TEST_F(CInterface, ADmaBufIsRegisteredByItsDescriptor) {
  ASSERT_EQ(create("max_size=64M"), 0);
  auto* range =
      static_cast<char*>(mmap(nullptr, 2 * kMiB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  unsigned partition = 0;
  ASSERT_EQ(rdmapool_add_caller_partition(pool, kRemoteWritable, &partition), 0);
  refuse_with = EOPNOTSUPP;
  EXPECT_EQ(rdmapool_add_dma_buf(pool, partition, range, kMiB, 7, 4096), EOPNOTSUPP);
  EXPECT_TRUE(last_error_has("supports dma-buf"));
  refuse_with = 0;
  EXPECT_EQ(rdmapool_add_dma_buf(pool, partition, range, kMiB, -1, 4096), EBADF);
  ASSERT_EQ(rdmapool_add_dma_buf(pool, partition, range, kMiB, 7, 4096), 0);
  EXPECT_EQ(last_dma_buf, std::pair(7, uint64_t{4096}));
  ASSERT_EQ(rdmapool_alloc_in(pool, partition, kMiB, 0, 0, &buffer), 0);
  EXPECT_EQ(buffer.addr, (*registered.begin())->addr);
  EXPECT_EQ(rdmapool_free(pool, buffer.addr), 0);
  EXPECT_EQ(rdmapool_add_region(pool, partition, range + kMiB, kMiB), 0);
  EXPECT_EQ(registered.size(), 2);
  EXPECT_EQ(rdmapool_remove_partition(pool, partition), 0);
  munmap(range, 2 * kMiB);
}

// A pool of one region, which `buffer` fills.
class CQueue : public CInterface {
 protected:
  void SetUp() override {
    ASSERT_EQ(create("max_size=1M"), 0);
    ASSERT_EQ(rdmapool_alloc(pool, kMiB, &buffer), 0);
    ASSERT_EQ(rdmapool_queue_create(pool, &queue), 0);
  }
  void TearDown() override {
    EXPECT_EQ(rdmapool_destroy(pool), EBUSY);
    EXPECT_EQ(rdmapool_queue_destroy(queue), 0);
    CInterface::TearDown();
  }
  int wait(uint64_t cookie, size_t bytes = kMiB) const {
    return rdmapool_queue_wait(queue, RDMAPOOL_FIRST_PARTITION, bytes, 0, 0, cookie);
  }
  bool is_readable(int timeout_ms = 0) const {
    pollfd watched{.fd = rdmapool_queue_fd(queue), .events = POLLIN};
    return poll(&watched, 1, timeout_ms) == 1;
  }

  rdmapool_queue* queue = nullptr;
  rdmapool_answer answer{};
};

TEST_F(CQueue, AFreeOnAnotherThreadMakesTheDescriptorReadable) {
  ASSERT_EQ(wait(1), 0);
  ASSERT_EQ(wait(2), 0);
  EXPECT_EQ(wait(2), EEXIST);
  for (const uint64_t cookie : {1, 2}) {
    EXPECT_FALSE(is_readable());
    EXPECT_EQ(rdmapool_queue_read(queue, &answer), EAGAIN);
    const std::jthread freer([this, address = buffer.addr] { rdmapool_free(pool, address); });
    ASSERT_TRUE(is_readable(60000));
    ASSERT_EQ(rdmapool_queue_read(queue, &answer), 0);
    EXPECT_EQ(std::pair(answer.cookie, answer.error), std::pair(cookie, 0));
    buffer = answer.buffer;
  }
  EXPECT_EQ(buffer.length, kMiB);
  EXPECT_EQ(buffer.lkey, (*registered.begin())->lkey);
  EXPECT_EQ(rdmapool_free(pool, buffer.addr), 0);
}

TEST_F(CQueue, ARefusalIsAnAnswerWithItsCause) {
  ASSERT_EQ(wait(1, 2 * kMiB), 0);
  ASSERT_TRUE(is_readable());
  ASSERT_EQ(rdmapool_queue_read(queue, &answer), 0);
  EXPECT_EQ(answer.error, ENOMEM);
  EXPECT_TRUE(last_error_has("larger than max_size"));
  EXPECT_EQ(rdmapool_free(pool, buffer.addr), 0);
}

TEST_F(CQueue, CancellingAndDestroyingGiveUnreadBuffersBack) {
  for (const uint64_t cookie : {1, 2, 3, 4}) ASSERT_EQ(wait(cookie), 0);
  EXPECT_EQ(rdmapool_queue_cancel(queue, 2), 0);
  EXPECT_EQ(rdmapool_queue_cancel(queue, 2), ENOENT);
  EXPECT_EQ(rdmapool_free(pool, buffer.addr), 0);
  EXPECT_EQ(rdmapool_queue_cancel(queue, 1), 0);
  ASSERT_TRUE(is_readable());
  ASSERT_EQ(rdmapool_queue_read(queue, &answer), 0);
  EXPECT_EQ(answer.cookie, 3);
  EXPECT_EQ(rdmapool_free(pool, answer.buffer.addr), 0);
  EXPECT_EQ(wait(5), 0);
}

}  // namespace
}  // namespace rdmapool::testing
