// A pool with a registrar that counts, and refuses on demand.
#pragma once

#include <rdmapool/pool.h>
#include <rdmapool/registrar.h>

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "tests/rdma/support/checks.h"

namespace rdmapool::testing {

class FakeRegistrar final : public Registrar {
 public:
  struct Entry {
    std::span<std::byte> memory;
    Access access;
    Keys keys;
    std::optional<std::pair<int, uint64_t>> dma_buf;  // Its descriptor and offset.
  };

  ~FakeRegistrar() override { EXPECT_TRUE(entries_.empty()) << "a registration was leaked"; }

  Result<Registration> register_region(std::span<std::byte> memory, Access access) override;
  Result<Registration> register_dma_buf(std::span<std::byte> range, int fd, uint64_t offset,
                                        Access access) override;
  bool deregister_region(const Registration& registration) noexcept override;
  unsigned lock_charges() const noexcept override { return charges; }

  // The registration that holds all of `bytes`. Throws if there is none.
  Entry covering(std::span<const std::byte> bytes) const;
  size_t regions() const;
  size_t bytes() const;

  // Set these before other threads use the pool.
  size_t limit_bytes = SIZE_MAX;
  size_t limit_regions = SIZE_MAX;
  size_t limit_one_region = SIZE_MAX;
  unsigned charges = 1;
  bool keys_stay_valid = false;
  std::function<void(const Entry&)> on_register;
  std::function<void(const Entry&)> on_deregister;

 private:
  mutable std::mutex mutex_;
  std::map<const std::byte*, Entry> entries_;
  size_t bytes_ = 0;
};

// Keeps what it is given.
class RecordingWaiter final : public Waiter {
 public:
  void on_ready(Result<Buffer> result) noexcept override {
    ++calls;
    if (result) {
      buffer = std::move(*result);
    } else {
      error = result.error().code();
    }
  }

  int calls = 0;
  int error = 0;
  Buffer buffer;
};

class PoolTest : public ::testing::Test {
 protected:
  // The cap is explicit, so that the tests do not depend on the user's lock limit.
  void start(const std::string& settings = "", Access access = Access::kLocalWrite);
  void change(const std::string& settings);
  Buffer take(size_t bytes, const AllocateOptions& options = {});
  std::vector<Buffer> take_many(size_t count, size_t bytes);
  // Until the pool refuses.
  std::vector<Buffer> fill(size_t bytes, const AllocateOptions& options = {});
  void TearDown() override;

  Strategy strategy = Strategy::kFit;
  std::shared_ptr<FakeRegistrar> device = std::make_shared<FakeRegistrar>();
  std::unique_ptr<Pool> pool;
};

class StrategyTest : public PoolTest, public ::testing::WithParamInterface<Strategy> {
 protected:
  StrategyTest() { strategy = GetParam(); }
};

inline const auto kEveryStrategy =
    ::testing::Values(Strategy::kFit, Strategy::kBuddy, Strategy::kJemalloc, Strategy::kDirect);
inline const auto kPoolingStrategies =
    ::testing::Values(Strategy::kFit, Strategy::kBuddy, Strategy::kJemalloc);

inline std::string strategy_name(const ::testing::TestParamInfo<Strategy>& info) {
  return to_string(info.param);
}

bool overlap(const RegisteredBytes& a, const RegisteredBytes& b);
::testing::AssertionResult adds_up(const PoolStats& stats);

// Runs `work` on another thread, which then stays alive and idle for as long as this object.
class ParkedThread {
 public:
  explicit ParkedThread(const std::function<void()>& work);
  ~ParkedThread();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Calls of operator new on this thread.
size_t heap_allocations();

}  // namespace rdmapool::testing
