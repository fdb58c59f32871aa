// The registration cache on real verbs: the peer must receive what the memory holds now.
#include <gtest/gtest.h>
#include <rdmapool/registration_cache.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <cstring>
#include <fstream>
#include <thread>

#include "tests/lab/cache/loopback.h"
#include "tests/rdma/cache/reader_hooks.h"
#include "tests/rdma/cache/replacements.h"

namespace rdmapool::testing {
namespace {

const size_t kMessageBytes = 4 * kPage;

class CachedSend : public ::testing::Test {
 protected:
  void SetUp() override {
    auto device = Device::open();
    ASSERT_TRUE(device) << device.error().message();
    auto allocated = ProtectionDomain::allocate(*device);
    ASSERT_TRUE(allocated) << allocated.error().message();
    domain = *allocated;
    link.emplace(domain);
    cache = std::move(*RegistrationCache::create(domain));
  }

  // Whether the peer receives what is at `message`.
  bool arrives_intact() {
    const auto lease = cache->acquire(message, kMessageBytes, Access::kNone);
    require(lease.ok(), "acquire");
    received = link->send(message, kMessageBytes, lease->lkey());
    return received == std::string_view(message, kMessageBytes);
  }

  bool arrives_filled_with(char byte) {
    std::memset(message, byte, kMessageBytes);
    return arrives_intact();
  }

  bool new_bytes_arrive_after_remapping() {
    EXPECT_TRUE(arrives_filled_with('a'));
    EXPECT_TRUE(arrives_filled_with('b'));
    EXPECT_EQ(cache->stats().hits, 1U);
    unmap_and_map_again(message, kMessageBytes);
    const bool arrived = arrives_filled_with('c');
    EXPECT_EQ(cache->stats().uncached, 0U);
    return arrived;
  }

  const Mapping memory{kPage + kMessageBytes};
  char* const message = memory.page(1);
  std::string received;
  std::shared_ptr<ProtectionDomain> domain;
  std::optional<Loopback> link;
  std::unique_ptr<RegistrationCache> cache;
};

TEST_F(CachedSend, ThePeerReceivesTheNewBytes) { EXPECT_TRUE(new_bytes_arrive_after_remapping()); }

TEST_F(CachedSend, WithTheNotifierOffThePeerReceivesTheOldBytes) {
  const DeafReader deaf;
  EXPECT_FALSE(new_bytes_arrive_after_remapping());
  EXPECT_EQ(received, std::string(kMessageBytes, 'b'));
}

TEST_F(CachedSend, NewBytesArriveHoweverOnePageIsReplaced) {
  ASSERT_TRUE(arrives_filled_with('a'));
  char byte = 'b';
  for (const Replacement& replacement : kReplacements) {
    replacement.apply(message + kPage, kPage);
    EXPECT_TRUE(arrives_filled_with(byte++)) << replacement.name;
    EXPECT_TRUE(arrives_filled_with(byte++)) << replacement.name;
  }
  EXPECT_EQ(cache->stats().hits, std::size(kReplacements));
  EXPECT_EQ(cache->stats().invalidations, std::size(kReplacements));
  EXPECT_EQ(cache->stats().uncached, 0U);
}

TEST_F(CachedSend, NewBytesArriveWhileTheEventIsUnread) {
  ASSERT_TRUE(arrives_filled_with('a'));
  PausedReader reader(PausedReader::Point::kBeforeRead);
  const std::jthread unmapper([&] { munmap(message, kMessageBytes); });
  reader.wait_until_paused();
  EXPECT_TRUE(try_map_again(message, kMessageBytes));
  EXPECT_TRUE(arrives_filled_with('b'));
  reader.resume();
}

// Copying on write changes pages with no event, so the kernel must never do it to pinned ones.
TEST_F(CachedSend, AReadOnlyRegistrationFollowsTheFirstWriteAndAFork) {
  EXPECT_TRUE(arrives_intact());
  EXPECT_TRUE(arrives_filled_with('a'));

  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    cache.reset();
    raise(SIGSTOP);
    _exit(0);
  }
  EXPECT_EQ(waitpid(child, nullptr, WUNTRACED), child);
  EXPECT_TRUE(arrives_filled_with('b'));
  kill(child, SIGCONT);
  EXPECT_EQ(waitpid(child, nullptr, 0), child);
  EXPECT_EQ(cache->stats().hits, 2U);
}

TEST_F(CachedSend, TheLockLimitEvictsIdleEntries) {
  constexpr uid_t kNobody = 65534;
  constexpr size_t kBuffers = 8;
  constexpr size_t kBufferBytes = 256 * kKiB;
  const Mapping buffers(kBuffers * kBufferBytes);
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_MEMLOCK, &usual), 0);
  const rlimit under_four_buffers{4 * kBufferBytes - kPage, usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &under_four_buffers), 0);
  ASSERT_EQ(seteuid(kNobody), 0);

  for (size_t i = 0; i < kBuffers; ++i) {
    EXPECT_TRUE(cache->acquire(buffers.data() + i * kBufferBytes, kBufferBytes, Access::kNone));
  }
  EXPECT_EQ(cache->stats().entries, 3U);
  EXPECT_EQ(cache->stats().evictions, kBuffers - 3);

  const std::span two_buffers(reinterpret_cast<std::byte*>(buffers.data()), 2 * kBufferBytes);
  EXPECT_TRUE(MemoryRegion::create(domain, two_buffers, Access::kNone));
  EXPECT_LE(cache->stats().entries, 1U);
  EXPECT_EQ(seteuid(0), 0);
  EXPECT_EQ(setrlimit(RLIMIT_MEMLOCK, &usual), 0);
}

TEST_F(CachedSend, HugetlbPagesAreUncached) {
  std::ofstream("/proc/sys/vm/nr_hugepages") << 1;
  const Mapping huge(2 * kMiB, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB);
  EXPECT_TRUE(cache->acquire(huge.data(), huge.size(), Access::kNone));
  EXPECT_TRUE(cache->acquire(huge.data(), kPage, Access::kNone));
  EXPECT_EQ(cache->stats().uncached_unwatchable, 2U);
}

}  // namespace
}  // namespace rdmapool::testing
