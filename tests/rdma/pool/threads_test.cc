// Many threads at once. ThreadSanitizer is half of each test.
#include <rdmapool/slice.h>

#include <atomic>
#include <condition_variable>
#include <cstring>
#include <latch>
#include <random>
#include <thread>

#include "tests/rdma/pool/fixture.h"

namespace rdmapool::testing {
namespace {

constexpr unsigned kThreads = 4;

void on_each_thread(const std::function<void(unsigned)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (unsigned thread = 0; thread < kThreads; ++thread) threads.emplace_back(work, thread);
}

// A buffer with two owners would get two stamps.
class Stamped {
 public:
  Stamped() = default;
  Stamped(Buffer buffer, uint64_t stamp) : buffer_(std::move(buffer)), stamp_(stamp) {
    std::memcpy(buffer_.data(), &stamp_, sizeof stamp_);
  }
  bool intact() const {
    return !buffer_ || std::memcmp(buffer_.data(), &stamp_, sizeof stamp_) == 0;
  }

 private:
  Buffer buffer_;
  uint64_t stamp_ = 0;
};

class BlockingWaiter final : public Waiter {
 public:
  void on_ready(Result<Buffer> result) noexcept override {
    const std::lock_guard lock(mutex_);
    result_.emplace(std::move(result));
    ready_.notify_one();
  }

  Result<Buffer> get() {
    std::unique_lock lock(mutex_);
    ready_.wait(lock, [this] { return result_.has_value(); });
    return std::move(*result_);
  }

 private:
  std::mutex mutex_;
  std::condition_variable ready_;
  std::optional<Result<Buffer>> result_;
};

using Threads = StrategyTest;
INSTANTIATE_TEST_SUITE_P(, Threads, kEveryStrategy, strategy_name);

TEST_P(Threads, BuffersHaveOneOwnerWhileThePoolIsDrainedAndChanged) {
  start("huge_pages=off");
  std::jthread meddler([this](const std::stop_token& stop) {
    const auto second = std::make_shared<FakeRegistrar>();
    for (int round = 0; !stop.stop_requested(); ++round) {
      const DeviceId id = must(pool->attach(second));
      pool->tick();
      EXPECT_TRUE(adds_up(pool->stats()));
      pool->detach(id);
      if (round % 8 == 0) change(round % 16 == 0 ? "max_unused=2M" : "max_unused=100M");
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  });
  std::mutex exchange_mutex;
  Stamped exchanged;
  on_each_thread([&](unsigned thread) {
    std::mt19937_64 random(thread);
    std::vector<Stamped> live(16);
    for (int step = strategy == Strategy::kDirect ? 500 : 10000; step > 0; --step) {
      Stamped& slot = live[random() % live.size()];
      ASSERT_TRUE(slot.intact());
      Buffer buffer = must(pool->allocate(size_t{64} << random() % 12));
      ASSERT_EQ(must(pool->keys(buffer.data())), buffer.keys());
      if (step % 3 == 0) {
        must(pool->free(buffer.release()));
        continue;
      }
      slot = Stamped(std::move(buffer), random());
      if (step % 16 != 0) continue;
      const std::lock_guard lock(exchange_mutex);
      std::swap(slot, exchanged);
    }
  });
}

TEST_P(Threads, EveryWaiterIsServedOrCancelledUnderATightCap) {
  start("max_size=2M,huge_pages=off");
  auto held = fill(256 * kKiB);
  std::jthread releaser([&] {
    while (pool->stats().waits == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    held.clear();
  });
  on_each_thread([this](unsigned thread) {
    std::mt19937_64 random(thread);
    for (int step = 0; step < 300; ++step) {
      BlockingWaiter waiter;
      pool->wait(waiter, step == 0 ? kMiB : size_t{4096} << random() % 9);
      if (random() % 4 == 0 && pool->cancel(waiter)) continue;
      const Stamped stamped(must(waiter.get()), random());
      ASSERT_TRUE(stamped.intact());
    }
  });
  EXPECT_LE(pool->stats().peak_registered_bytes, 2 * kMiB);
}

TEST_P(Threads, AThreadCanAllocateInItsLastMoments) {
  start("huge_pages=off");
  struct LastWish {
    Pool& pool;
    std::vector<Buffer> buffers;
  } wish{*pool};
  // This key is the newest, so its destructor runs after those of malloc and of the pool.
  take(64);
  pthread_key_t key{};
  ASSERT_EQ(
      pthread_key_create(&key,
                         [](void* value) {
                           auto& last = *static_cast<LastWish*>(value);
                           for (const size_t bytes : {size_t{100}, 5 * kKiB, kMiB, 3 * kMiB}) {
                             last.buffers.push_back(must(last.pool.allocate(bytes)));
                           }
                         }),
      0);
  std::thread([&] {
    take(100);
    pthread_setspecific(key, &wish);
  }).join();
  pthread_key_delete(key);
  EXPECT_EQ(pool->stats().live_buffers, 4);
  wish.buffers.clear();
  pool->trim();
  EXPECT_EQ(pool->stats().registered_bytes, 0);
}

TEST_P(Threads, SlicesAreDroppedOnAnyThread) {
  start();
  Slice whole(take(4096));
  std::vector<Slice> copies(kThreads, whole);
  whole.reset();
  on_each_thread([&](unsigned thread) {
    for (int step = 0; step < 500; ++step) *must(copies[thread].subslice(thread, 1)).data() = {};
    copies[thread].reset();
  });
  EXPECT_EQ(pool->stats().live_buffers, 0);
}

TEST_P(Threads, ThreadsExitWhileThePoolIsDestroyed) {
  for (int round = 0; round < 10; ++round) {
    start("huge_pages=off");
    std::latch allocated(kThreads);
    std::jthread destroyer([&] {
      allocated.wait();
      pool.reset();
    });
    on_each_thread([&](unsigned /*thread*/) {
      take(100);
      const Buffer survivor = take(5000);
      allocated.count_down();
    });
  }
}

}  // namespace
}  // namespace rdmapool::testing
