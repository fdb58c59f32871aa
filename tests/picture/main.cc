// Prints the README's picture: a pool with no device attached, under a seeded load. It fails if the
// pool does not do what a caption says.
#include <fmt/format.h>
#include <rdmapool/pool.h>

#include <cstdio>
#include <cstdlib>
#include <random>
#include <utility>
#include <vector>

#include "tests/picture/drawing.h"

namespace picture {
namespace {

constexpr size_t kKibibyte = 1 << 10, kMebibyte = 1 << 20;
constexpr size_t kRegionsShown = 8;

void require(bool holds, const char* claim) {
  if (holds) return;
  fmt::print(stderr, "the picture would be untrue: it says that {}\n", claim);
  std::_Exit(1);
}

rdmapool::Buffer allocate(rdmapool::Pool& pool, size_t bytes) {
  auto buffer = pool.allocate(bytes);
  require(static_cast<bool>(buffer), "the pool has room");
  return std::move(*buffer);
}

// Buffers of 68 to 256 KiB, which come and go at random.
class Load {
 public:
  explicit Load(rdmapool::Pool& pool) : pool_(pool) {}

  void grow_to(size_t bytes) {
    while (pool_.stats().in_use_bytes < bytes) {
      buffers_.push_back(allocate(pool_, (17 + random_() % 48) * 4 * kKibibyte));
    }
  }
  void shrink_to(size_t count) {
    while (buffers_.size() > count) {
      std::swap(buffers_[random_() % buffers_.size()], buffers_.back());
      buffers_.pop_back();
    }
  }
  const std::vector<rdmapool::Buffer>& buffers() const { return buffers_; }

 private:
  rdmapool::Pool& pool_;
  std::mt19937 random_{4};
  std::vector<rdmapool::Buffer> buffers_;
};

std::string draw(rdmapool::Pool& pool) {
  Drawing drawing;
  Load load(pool);

  load.grow_to(2 * kMebibyte + 256 * kKibibyte);
  drawing.add_row("Each region is registered once, and buffers are carved from it", pool,
                  load.buffers());

  load.grow_to(7 * kMebibyte + 256 * kKibibyte);
  require(pool.stats().regions == kRegionsShown, "the pool grows to fill the row");
  drawing.add_row("Under load the pool grows, up to max_size", pool, load.buffers());

  load.shrink_to(14);
  drawing.add_row("Buffers are freed in any order, and neighbouring gaps merge", pool,
                  load.buffers());

  std::vector<rdmapool::Buffer> large;
  for (const size_t kibibytes : {640, 512, 512})
    large.push_back(allocate(pool, kibibytes * kKibibyte));
  require(pool.stats().registrations == kRegionsShown, "large buffers need no registration");
  drawing.add_row("Large buffers fit in the merged gaps, with no new registration", pool,
                  load.buffers(), large);

  large.clear();
  load.shrink_to(1);
  require(pool.stats().deregistrations > 0, "idle regions are given back");
  drawing.add_row("The load ends, and idle regions beyond max_unused are given back", pool,
                  load.buffers());
  return drawing.svg();
}

}  // namespace
}  // namespace picture

int main() {
  // With no thread cache, a freed buffer is a gap at once.
  auto pool = rdmapool::Pool::create({.max_unused = 2 * picture::kMebibyte,
                                      .max_size = picture::kRegionsShown * picture::kMebibyte,
                                      .thread_cache = 0});
  picture::require(static_cast<bool>(pool), "there is a pool");
  return std::fputs(picture::draw(**pool).c_str(), stdout) < 0 ? 1 : 0;
}
