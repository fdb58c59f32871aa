#include "tests/bench/pool/gaps.h"

#include <vector>

#include "tests/bench/pool/process.h"
#include "tests/bench/pool/stub_device.h"
#include "tests/bench/pool/timing.h"

namespace pool_bench {
namespace {

constexpr size_t kGaps = 10000;
constexpr size_t kGapRounds = 8;
constexpr size_t kLeastRequests = 1000;
constexpr uint64_t kLeastGrowths = 2;

// A new pool that is full of fillers.
class FilledPool {
 public:
  explicit FilledPool(const GapCase& gaps) : case_(gaps) {
    // Twice what the gaps and their walls take, since not every place will do.
    fillers_.resize(2 * kGaps * (gaps.fillers_in_gap + 1));
    for (rdmapool::Buffer& filler : fillers_) filler = allocate(gaps.filler_bytes, 0);
    std::ranges::sort(fillers_, {}, &rdmapool::Buffer::data);
    pool_->trim();
  }

  void open_gaps() {
    size_t opened = 0;
    for (size_t first = 1; opened < kGaps; ++first) {
      if (first + case_.fillers_in_gap >= fillers_.size()) give_up("found too few places for gaps");
      if (!would_be_unusable(first)) continue;
      for (size_t freed = 0; freed < case_.fillers_in_gap; ++freed) fillers_[first++].reset();
      ++opened;
    }
    pool_->trim();  // Takes the fillers back from this thread's cache.
  }

  // How many requests make the pool grow several times.
  size_t count_requests() {
    const uint64_t& registrations = registrations_of_this_thread().count;
    const uint64_t enough = registrations + kLeastGrowths;
    while (kept_.size() < kLeastRequests || registrations < enough) kept_.push_back(request());
    return kept_.size();
  }

  Clock::duration time_requests(size_t count) {
    kept_.resize(count);
    const Clock::time_point start = Clock::now();
    for (rdmapool::Buffer& buffer : kept_) buffer = request();
    return Clock::now() - start;
  }

 private:
  rdmapool::Buffer allocate(size_t bytes, size_t alignment) {
    auto buffer = pool_->allocate(bytes, {.alignment = alignment});
    if (!buffer) give_up(buffer.error().message());
    return std::move(*buffer);
  }
  rdmapool::Buffer request() { return allocate(case_.request_bytes, case_.request_alignment); }

  // It must have a live neighbour on each side, in its own region, so that it joins no other gap.
  bool would_be_unusable(size_t first) const {
    const rdmapool::Buffer& below = fillers_[first - 1];
    const rdmapool::Buffer& above = fillers_[first + case_.fillers_in_gap];
    const size_t start = reinterpret_cast<uintptr_t>(below.data()) + case_.filler_bytes;
    const size_t end = start + case_.fillers_in_gap * case_.filler_bytes;
    if (reinterpret_cast<uintptr_t>(above.data()) != end || above.lkey() != below.lkey())
      return false;
    const size_t alignment =
        std::max<size_t>(case_.request_alignment, case_.request_bytes >= 4096 ? 4096 : 64);
    return (start + alignment - 1) / alignment * alignment + case_.request_bytes > end;
  }

  const GapCase& case_;
  std::unique_ptr<rdmapool::Pool> pool_ = make_pool();
  std::vector<rdmapool::Buffer> fillers_;
  std::vector<rdmapool::Buffer> kept_;
};

}  // namespace

GapFigures measure_gaps(const GapCase& gaps) {
  const size_t count = FilledPool(gaps).count_requests();
  Clock::duration clean{};
  Clock::duration among_gaps{};
  for (size_t round = 0; round < kGapRounds; ++round) {
    clean += FilledPool(gaps).time_requests(count);
    FilledPool pool(gaps);
    pool.open_gaps();
    among_gaps += pool.time_requests(count);
  }
  const auto requests = static_cast<double>(count * kGapRounds);
  return {nanoseconds_in(clean) / requests, nanoseconds_in(among_gaps) / requests};
}

}  // namespace pool_bench
