// Seeded random operations, with the reference model following every registration and buffer.
#include <algorithm>
#include <random>

#include "tests/rdma/pool/fixture.h"
#include "tests/rdma/support/reference_model.h"

namespace rdmapool::testing {
namespace {

class AgainstModel : public StrategyTest {
 protected:
  void run(const std::string& settings, unsigned seed) {
    SCOPED_TRACE(settings + ", seed " + std::to_string(seed));
    random_.seed(seed);
    device->on_register = [this](const FakeRegistrar::Entry& entry) {
      model_.add_region(number(entry.memory.data()), entry.memory.size(), raw(entry.keys.lkey));
    };
    device->on_deregister = [this](const FakeRegistrar::Entry& entry) {
      EXPECT_TRUE(model_.remove_region(number(entry.memory.data()), entry.memory.size()))
          << "a region with a live buffer was deregistered";
    };
    start(settings);
    settings_ = pool->settings();
    for (int step = 0; step < kSteps && !HasFailure(); ++step) {
      take_step();
      check_invariants();
    }
    while (!live_.empty()) free_one();
    check_invariants();
    pool.reset();
  }

 private:
  static constexpr int kSteps = 1200;
  static constexpr size_t kMostLive = 80;

  // Without caches to round sizes up, the model knows every byte of a fit pool.
  bool is_exact() const { return strategy == Strategy::kFit && settings_.thread_cache == 0; }

  void take_step() {
    const auto choice = random_() % 200;
    if (choice == 0) {
      pool->trim();
      EXPECT_EQ(idle_bytes(), 0);
    } else if (choice == 1) {
      pool->tick();
    } else if (random_() % kMostLive < live_.size()) {
      free_one();
    } else {
      allocate_one();
    }
  }

  void allocate_one() {
    const size_t bytes = 1 + random_() % (size_t{64} << random_() % 17);
    const size_t unit = bytes > 4032 ? 4096 : 64;
    const size_t rounded = (bytes + unit - 1) / unit * unit;
    const size_t asked_alignment = random_() % 8 == 0 ? size_t{1} << random_() % 17 : 0;
    const size_t alignment = std::max(unit, asked_alignment);
    const bool has_gap = model_.find(rounded, alignment).has_value();
    const bool has_plain_gap = has_gap_that_must_be_used(rounded + alignment);
    const size_t busy_bytes = device->bytes() - idle_bytes();
    const uint64_t registrations = pool->stats().registrations;

    auto buffer = asked_alignment == 0 ? pool->allocate(bytes)
                                       : pool->allocate(bytes, {.alignment = asked_alignment});
    if (is_exact()) {
      const size_t region_size = settings_.region_size;
      const size_t new_bytes = (rounded + region_size - 1) / region_size * region_size;
      EXPECT_EQ(buffer.ok(), has_gap || busy_bytes + new_bytes <= settings_.max_size);
      const uint64_t grown = pool->stats().registrations - registrations;
      EXPECT_GE(grown, buffer.ok() && !has_gap ? 1 : 0);
      EXPECT_LE(grown, buffer.ok() && !has_plain_gap ? 1 : 0);
    }
    if (!buffer) {
      EXPECT_TRUE(fails_with(buffer, ENOMEM, "max_size"));
      return;
    }
    EXPECT_EQ(number(buffer->data()) % alignment, 0);
    const auto* piece = model_.occupy(number(buffer->data()), rounded);
    ASSERT_NE(piece, nullptr) << "the buffer overlaps another, or leaves its region";
    EXPECT_EQ(raw(buffer->lkey()), piece->key);
    buffer->bytes().front() = buffer->bytes().back() = static_cast<std::byte>(bytes);
    live_.push_back(std::move(*buffer));
  }

  void free_one() {
    std::swap(live_[random_() % live_.size()], live_.back());
    Buffer& buffer = live_.back();
    EXPECT_EQ(buffer.bytes().front(), static_cast<std::byte>(buffer.size()));
    EXPECT_EQ(buffer.bytes().back(), static_cast<std::byte>(buffer.size()));
    model_.release(number(buffer.data()));
    if (random_() % 2 == 0) must(pool->free(buffer.release()));
    live_.pop_back();
  }

  // The pool may grow rather than search through near misses, or put a small buffer in a large
  // region. It has no such reason to pass over a roomy gap in a region of two region_sizes or less.
  bool has_gap_that_must_be_used(size_t bytes) const {
    return std::ranges::any_of(model_.pieces(), [&](const auto& entry) {
      const auto& [start, piece] = entry;
      const auto* address = reinterpret_cast<const std::byte*>(start);
      return piece.is_free && piece.bytes > bytes + bytes / 16 &&
             device->covering({address, 1}).memory.size() <= 2 * settings_.region_size;
    });
  }

  size_t idle_bytes() const {
    size_t bytes = 0;
    const auto& pieces = model_.pieces();
    for (auto next = pieces.begin(); next != pieces.end();) {
      const auto& [start, piece] = *next++;
      const bool is_last = next == pieces.end() || next->second.region != piece.region;
      if (piece.is_free && start == piece.region && is_last) bytes += piece.bytes;
    }
    return bytes;
  }

  void check_invariants() const {
    const PoolStats stats = pool->stats();
    size_t live_bytes = 0;
    size_t largest_free = 0;
    for (const auto& [start, piece] : model_.pieces()) {
      if (piece.is_free) largest_free = std::max(largest_free, piece.bytes);
      if (!piece.is_free) live_bytes += piece.bytes;
    }
    EXPECT_TRUE(adds_up(stats));
    EXPECT_EQ(stats.registered_bytes, device->bytes());
    EXPECT_EQ(stats.registrations - stats.deregistrations, device->regions());
    EXPECT_EQ(stats.live_buffers, live_.size());
    EXPECT_GE(stats.in_use_bytes, live_bytes);
    EXPECT_LE(stats.peak_registered_bytes, settings_.max_size);
    EXPECT_LE(idle_bytes(), settings_.max_unused);
    if (!is_exact()) return;
    EXPECT_EQ(stats.in_use_bytes, live_bytes);
    EXPECT_EQ(stats.unused_bytes, idle_bytes());
    EXPECT_EQ(stats.largest_free_bytes, largest_free);
  }

  std::mt19937 random_;
  PoolSettings settings_;
  ReferenceModel model_;
  std::vector<Buffer> live_;
};
INSTANTIATE_TEST_SUITE_P(, AgainstModel, kEveryStrategy, strategy_name);

TEST_P(AgainstModel, WithRoomToSpare) { run("huge_pages=off", 1); }

TEST_P(AgainstModel, AtTheCap) { run("huge_pages=off,max_size=8M", 2); }

TEST_P(AgainstModel, WhileTrimming) {
  run("huge_pages=off,max_unused=3M", 3);
  run("huge_pages=off,max_unused=8M,region_size=192K", 4);
}

TEST_P(AgainstModel, WithoutThreadCaches) {
  run("huge_pages=off,thread_cache=0,max_size=12M", 5);
  run("huge_pages=off,thread_cache=0,max_unused=2M,region_size=64K", 6);
}

}  // namespace
}  // namespace rdmapool::testing
