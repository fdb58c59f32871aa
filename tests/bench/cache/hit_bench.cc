// The cost of a hit (acquire, read the key, release) in our cache and in UCX's ucs_rcache.
// Registration is a stub in both. Prints the table in docs/library/performance.md.
#include <rdmapool/registration_cache.h>
#include <rdmapool/verbs.h>

#include <algorithm>
#include <ctime>
#include <limits>
#include <random>
#include <vector>

#include "tests/rdma/cache/memory.h"
#include "tests/rdma/cache/stub_device.h"

extern "C" {
#include <ucm/api/ucm.h>
#include <ucs/memory/rcache.h>
}

namespace rdmapool::testing {
namespace {

constexpr size_t kHitsPerRun = 100'000;
constexpr int kRuns = 41;

// One-page buffers with a page between them, so that neither cache can merge them.
struct Workload {
  explicit Workload(size_t entries) : memory(2 * entries * kPage) {
    for (size_t i = 0; i < entries; ++i) buffers.push_back(memory.page(2 * i));
    std::mt19937 random(1);
    for (size_t i = 0; i < kHitsPerRun; ++i) order.push_back(buffers[random() % entries]);
  }

  Mapping memory;
  std::vector<char*> buffers;
  std::vector<char*> order;
};

class OurCache {
 public:
  explicit OurCache(bool concurrent_unmap)
      : cache_(std::move(*RegistrationCache::create(ProtectionDomain::borrow(StubDevice::pd()),
                                                    {.concurrent_unmap = concurrent_unmap}))) {}

  uint32_t key_of(char* buffer) {
    const auto lease = cache_->acquire(buffer, kPage, Access::kLocalWrite);
    require(lease.ok(), "acquire");
    return raw(lease->lkey());
  }
  size_t registrations() { return cache_->stats().misses; }

 private:
  std::unique_ptr<RegistrationCache> cache_;
};

// Set up as UCX's verbs transport does by default: memory hooks on, and no limits.
class UcxCache {
 public:
  UcxCache() {
    static constexpr ucs_rcache_ops_t kOperations{
        .mem_reg =
            [](void* self, ucs_rcache_t*, void*, ucs_rcache_region_t* region, uint16_t) {
              reinterpret_cast<Region*>(region)->key =
                  ++static_cast<UcxCache*>(self)->registrations_;
              return UCS_OK;
            },
        .mem_dereg = [](void*, ucs_rcache_t*, ucs_rcache_region_t*) {},
        .dump_region = [](void*, ucs_rcache_t*, ucs_rcache_region_t*, char* text,
                          size_t) { *text = '\0'; }};
    const ucs_rcache_params_t parameters{.region_struct_size = sizeof(Region),
                                         .alignment = kPage,
                                         .max_alignment = kPage,
                                         .ucm_events = UCM_EVENT_VM_UNMAPPED,
                                         .ucm_event_priority = 1000,
                                         .ops = &kOperations,
                                         .context = this,
                                         .max_regions = ULONG_MAX,
                                         .max_size = SIZE_MAX,
                                         .max_unreleased = SIZE_MAX};
    require(ucs_rcache_create(&parameters, "bench", nullptr, &cache_) == UCS_OK,
            "ucs_rcache_create");
  }
  UcxCache(const UcxCache&) = delete;
  UcxCache& operator=(const UcxCache&) = delete;
  ~UcxCache() { ucs_rcache_destroy(cache_); }

  uint32_t key_of(char* buffer) {
    ucs_rcache_region_t* region = nullptr;
    require(
        ucs_rcache_get(cache_, buffer, kPage, PROT_READ | PROT_WRITE, nullptr, &region) == UCS_OK,
        "ucs_rcache_get");
    const uint32_t key = reinterpret_cast<Region*>(region)->key;
    ucs_rcache_region_put(cache_, region);
    return key;
  }
  size_t registrations() const { return registrations_; }

 private:
  struct Region {
    ucs_rcache_region_t base;
    uint32_t key;
  };

  ucs_rcache_t* cache_ = nullptr;
  uint32_t registrations_ = 0;
};

double thread_nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) * 1e9 + static_cast<double>(now.tv_nsec);
}

template <class Cache>
double nanoseconds_per_hit(Cache& cache, const Workload& workload) {
  uint64_t keys = 0;
  for (char* buffer : workload.buffers) keys += cache.key_of(buffer);
  const double start = thread_nanoseconds();
  for (char* buffer : workload.order) keys += cache.key_of(buffer);
  const double elapsed = thread_nanoseconds() - start;
  require(keys != 0 && cache.registrations() == workload.buffers.size(),
          "a timed acquire missed (is userfaultfd allowed here?)");
  return elapsed / kHitsPerRun;
}

void print_row(size_t entries) {
  const Workload workload(entries);
  UcxCache ucx;
  OurCache relaxed(false);
  OurCache strict(true);
  double ucx_ns = std::numeric_limits<double>::max();
  double relaxed_ns = ucx_ns;
  double strict_ns = ucx_ns;
  for (int run = 0; run < kRuns; ++run) {
    ucx_ns = std::min(ucx_ns, nanoseconds_per_hit(ucx, workload));
    relaxed_ns = std::min(relaxed_ns, nanoseconds_per_hit(relaxed, workload));
    strict_ns = std::min(strict_ns, nanoseconds_per_hit(strict, workload));
  }
  std::printf("| %zu | %.0f ns | %.0f ns (%.2fx) | %.0f ns (%.2fx) |\n", entries, ucx_ns,
              relaxed_ns, relaxed_ns / ucx_ns, strict_ns, strict_ns / ucx_ns);
}

}  // namespace
}  // namespace rdmapool::testing

int main() {
  const rdmapool::testing::StubDevice device;
  std::puts("| Entries | UCX `ucs_rcache` | `concurrent_unmap=no` | Default |\n|---|---|---|---|");
  for (const size_t entries : {10, 10'000}) rdmapool::testing::print_row(entries);
}
