#include <fcntl.h>
#include <poll.h>
#include <rdmapool/unmap_notifier.h>

#include <algorithm>
#include <array>
#include <thread>
#include <vector>

#include "tests/rdma/cache/fixtures.h"
#include "tests/rdma/cache/reader_hooks.h"

namespace rdmapool::testing {
namespace {

using Cookies = std::vector<uint64_t>;

class Notifier : public UserfaultTest {
 protected:
  void SetUp() override {
    UserfaultTest::SetUp();
    if (IsSkipped()) return;
    auto created = UnmapNotifier::create();
    ASSERT_TRUE(created) << created.error().message();
    notifier = std::move(*created);
  }

  int watch(const void* address, size_t bytes, uint64_t cookie) {
    const auto watched = notifier->watch(address, bytes, cookie);
    return watched ? 0 : watched.error().code();
  }

  Cookies arrived() {
    Cookies all;
    std::array<uint64_t, 5> batch{};
    while (const size_t count = notifier->read(batch)) {
      all.insert(all.end(), batch.begin(), batch.begin() + static_cast<ptrdiff_t>(count));
    }
    std::sort(all.begin(), all.end());
    return all;
  }

  bool readable(int timeout_ms) {
    pollfd source{notifier->fd(), POLLIN};
    return poll(&source, 1, timeout_ms) == 1;
  }

  std::unique_ptr<UnmapNotifier> notifier;
};

TEST_F(Notifier, DeliversTheCookieOfASingleRangeOnce) {
  for (const size_t bytes : {size_t{131}, size_t{4099}, 4 * kMiB + 1, 64 * kMiB - 1}) {
    Mapping memory(bytes);
    const uint64_t cookie = ~uint64_t{bytes};
    ASSERT_EQ(watch(memory.data(), bytes, cookie), 0);
    EXPECT_EQ(arrived(), Cookies{});
    memory.unmap();
    EXPECT_EQ(arrived(), Cookies{cookie});
    EXPECT_EQ(arrived(), Cookies{});
  }
}

TEST_F(Notifier, DeliversEachOfADozenOnce) {
  std::vector<Mapping> mappings;
  Cookies expected;
  for (uint64_t cookie = 0; cookie < 12; ++cookie) {
    const Mapping& memory = mappings.emplace_back(size_t{131} << cookie);
    ASSERT_EQ(watch(memory.data(), memory.size(), cookie), 0);
    expected.push_back(cookie);
  }
  mappings.clear();
  EXPECT_EQ(arrived(), expected);
}

TEST_F(Notifier, DeliversOnceWhenARangeGoesPieceByPiece) {
  const Mapping memory(3 * kPage);
  ASSERT_EQ(watch(memory.data(), memory.size(), 7), 0);
  for (size_t page = 0; page < 3; ++page) map_over(memory.page(page), kPage);
  EXPECT_EQ(arrived(), Cookies{7});
}

TEST_F(Notifier, DescriptorIsReadableExactlyWhileEventsWait) {
  Mapping memory(kPage);
  ASSERT_EQ(watch(memory.data(), 1, 1), 0);
  ASSERT_EQ(watch(memory.data(), 1, 2), 0);
  EXPECT_FALSE(readable(0));
  memory.unmap();
  EXPECT_TRUE(readable(-1));
  std::array<uint64_t, 1> one{};
  EXPECT_EQ(notifier->read(one), 1U);
  EXPECT_TRUE(readable(0));
  EXPECT_EQ(notifier->read(one), 1U);
  EXPECT_FALSE(readable(0));
}

TEST_F(Notifier, OverlappingWatchesAreIndependent) {
  const Mapping memory(4 * kPage);
  ASSERT_EQ(watch(memory.page(0), 4 * kPage, 1), 0);
  ASSERT_EQ(watch(memory.page(1), 10, 2), 0);
  ASSERT_EQ(watch(memory.page(1) + 100, kPage, 3), 0);
  ASSERT_EQ(watch(memory.page(3), 10, 4), 0);
  ASSERT_TRUE(notifier->unwatch(1));
  map_over(memory.page(2), kPage);
  EXPECT_EQ(arrived(), Cookies{3});
  map_over(memory.page(1), kPage);
  EXPECT_EQ(arrived(), Cookies{2});
  map_over(memory.page(3), kPage);
  EXPECT_EQ(arrived(), Cookies{4});
}

TEST_F(Notifier, TwoNotifiersCanWatchOnePage) {
  Mapping memory(kPage);
  auto other = std::move(*UnmapNotifier::create());
  ASSERT_TRUE(other->watch(memory.data(), 1, 1));
  ASSERT_EQ(watch(memory.data(), 1, 2), 0);
  other.reset();
  memory.unmap();
  EXPECT_EQ(arrived(), Cookies{2});
}

TEST_F(Notifier, UnwatchDropsAnUnreadEvent) {
  Mapping memory(kPage);
  ASSERT_EQ(watch(memory.data(), 1, 1), 0);
  memory.unmap();
  ASSERT_TRUE(notifier->unwatch(1));
  EXPECT_FALSE(readable(0));
  EXPECT_EQ(arrived(), Cookies{});
  EXPECT_EQ(notifier->unwatch(1).error().code(), ENOENT);
}

TEST_F(Notifier, RefusesBadRequests) {
  notifier = std::move(*UnmapNotifier::create(2));
  const Mapping memory(3 * kPage);
  const Mapping shared(kPage, MAP_SHARED | MAP_ANONYMOUS);
  EXPECT_EQ(watch(nullptr, 1, 1), EINVAL);
  EXPECT_EQ(watch(memory.data(), 0, 1), EINVAL);
  EXPECT_EQ(watch(memory.data(), SIZE_MAX, 1), EINVAL);
  EXPECT_EQ(watch(shared.data(), 1, 1), ENOTSUP);
  EXPECT_FALSE(is_enrolled(shared.data()));
  munmap(memory.page(1), kPage);
  EXPECT_EQ(watch(memory.data(), memory.size(), 1), ENOTSUP);
  map_over(memory.page(1), kPage);

  EXPECT_EQ(watch(memory.data(), 1, 1), 0);
  EXPECT_EQ(watch(memory.data(), 1, 1), EEXIST);
  EXPECT_EQ(watch(memory.data(), 1, 2), 0);
  EXPECT_EQ(watch(memory.data(), 1, 3), ENOSPC);
  ASSERT_TRUE(notifier->unwatch(1));
  EXPECT_EQ(watch(memory.data(), 1, 3), 0);
}

TEST_F(Notifier, PageFaultsNeitherWaitNorFail) {
  const Mapping memory(4 * kPage);
  ASSERT_EQ(watch(memory.data(), memory.size(), 1), 0);
  const PausedReader paused(PausedReader::Point::kBeforeRead);
  EXPECT_EQ(*memory.page(0), 0);
  *memory.page(0) = *memory.page(1) = 'x';
  const cache::Descriptor zero(::open("/dev/zero", O_RDONLY));
  EXPECT_EQ(read(zero.get(), memory.page(2), 2 * kPage), static_cast<ssize_t>(2 * kPage));
}

TEST_F(Notifier, PagesAreLetGoWithTheirLastWatch) {
  const Mapping memory(64 * kPage);
  ASSERT_EQ(watch(memory.page(1), 40 * kPage, 1), 0);
  ASSERT_EQ(watch(memory.page(30), 20 * kPage, 2), 0);
  ASSERT_TRUE(notifier->unwatch(1));
  EXPECT_TRUE(is_enrolled(memory.page(30)));
  map_over(memory.page(45), kPage);
  EXPECT_EQ(arrived(), Cookies{2});
  for (const size_t page : {1, 30, 44, 46, 49})
    EXPECT_FALSE(is_enrolled(memory.page(page))) << page;
}

TEST_F(Notifier, APartlyWatchedMappingCannotGrowUntilTheWatchEnds) {
  Mapping memory(4 * kPage);
  *memory.data() = 'x';
  ASSERT_EQ(watch(memory.page(1), 1, 1), 0);
  EXPECT_EQ(mremap(memory.data(), memory.size(), 8 * kPage, MREMAP_MAYMOVE), MAP_FAILED);
  EXPECT_EQ(errno, EFAULT);
  ASSERT_TRUE(notifier->unwatch(1));
  memory.resize(8 * kPage, MREMAP_MAYMOVE);
  EXPECT_EQ(*memory.data(), 'x');
}

TEST_F(Notifier, AWhollyWatchedMappingCanGrowAgainAndAgain) {
  Mapping memory(16 * kPage);
  *memory.data() = 'x';
  memory.resize(2 * kPage, 0);
  ASSERT_EQ(watch(memory.data(), memory.size(), 1), 0);
  memory.resize(9 * kPage, 0);
  EXPECT_EQ(arrived(), Cookies{});
  ASSERT_TRUE(notifier->unwatch(1));
  EXPECT_FALSE(is_enrolled(memory.page(8)));

  ASSERT_EQ(watch(memory.data(), memory.size(), 2), 0);
  const char* before = memory.data();
  while (memory.data() == before) memory.resize(memory.size() * 2, MREMAP_MAYMOVE);
  EXPECT_EQ(arrived(), Cookies{2});
  EXPECT_FALSE(is_enrolled(memory.data() + memory.size() - 1));
  memory.resize(memory.size() * 2, MREMAP_MAYMOVE);
  EXPECT_EQ(*memory.data(), 'x');
}

TEST_F(Notifier, EndingAWatchDoesNotCutAWaitingMadviseShort) {
  const Mapping memory(2 * kPage);
  *memory.page(0) = *memory.page(1) = 'x';
  ASSERT_EQ(watch(memory.page(0), 1, 1), 0);
  ASSERT_EQ(watch(memory.page(1), 1, 2), 0);
  PausedReader paused(PausedReader::Point::kBeforeRead);
  std::thread discarder([&] { madvise(memory.data(), memory.size(), MADV_DONTNEED); });
  paused.wait_until_paused();
  EXPECT_TRUE(notifier->unwatch(1));
  paused.resume();
  discarder.join();
  EXPECT_EQ(*memory.page(0), 0);
  EXPECT_EQ(*memory.page(1), 0);
}

TEST_F(Notifier, NeedsNoPrivilege) {
  EXPECT_TRUE(passes_in_child([&] {
    constexpr uid_t kNobody = 65534;
    if (geteuid() == 0) {
      ASSERT_EQ(setuid(kNobody), 0);
    }
    auto created = UnmapNotifier::create();
    ASSERT_TRUE(created) << created.error().message();
    notifier = std::move(*created);
    Mapping memory(kPage);
    ASSERT_EQ(watch(memory.data(), 1, 1), 0);
    memory.unmap();
    EXPECT_EQ(arrived(), Cookies{1});
  }));
}

TEST_F(Notifier, AForkedChildLeavesTheParentsWatchesAlone) {
  Mapping kept(kPage);
  Mapping gone(kPage);
  ASSERT_EQ(watch(kept.data(), 1, 1), 0);
  ASSERT_EQ(watch(gone.data(), 1, 2), 0);
  gone.unmap();
  EXPECT_TRUE(passes_in_child([&] {
    EXPECT_EQ(watch(kept.data(), 1, 3), ECHILD);
    EXPECT_EQ(notifier->unwatch(1).error().code(), ECHILD);
    kept.unmap();
    EXPECT_EQ(arrived(), Cookies{});
    notifier.reset();
  }));
  EXPECT_TRUE(readable(-1));
  EXPECT_EQ(arrived(), Cookies{2});
  kept.unmap();
  EXPECT_EQ(arrived(), Cookies{1});
}

}  // namespace
}  // namespace rdmapool::testing
