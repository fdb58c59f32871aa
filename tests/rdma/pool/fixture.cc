#include "tests/rdma/pool/fixture.h"

#include <atomic>
#include <cstdlib>
#include <latch>
#include <new>
#include <thread>

namespace {

thread_local size_t calls_of_new = 0;

}  // namespace

#ifdef __SANITIZE_THREAD__
// Clang's runtime has an operator new that cannot be replaced. It calls this instead.
extern "C" void __sanitizer_malloc_hook(const volatile void* /*memory*/, size_t /*bytes*/) {
  ++calls_of_new;
}
#else
namespace {

void* counted_allocation(size_t bytes, std::align_val_t alignment = std::align_val_t{16}) noexcept {
  ++calls_of_new;
  void* memory = nullptr;
  const size_t multiple = std::max(static_cast<size_t>(alignment), sizeof(void*));
  return posix_memalign(&memory, multiple, bytes) == 0 ? memory : nullptr;
}

void* or_throw(void* memory) { return memory != nullptr ? memory : throw std::bad_alloc(); }

}  // namespace

void* operator new(size_t bytes) { return or_throw(counted_allocation(bytes)); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return or_throw(counted_allocation(bytes, alignment));
}
void* operator new(size_t bytes, const std::nothrow_t&) noexcept {
  return counted_allocation(bytes);
}
void* operator new(size_t bytes, std::align_val_t alignment, const std::nothrow_t&) noexcept {
  return counted_allocation(bytes, alignment);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }
#endif

namespace rdmapool::testing {

size_t heap_allocations() { return calls_of_new; }

Result<Registration> FakeRegistrar::register_region(std::span<std::byte> memory, Access access) {
  static std::atomic<uint32_t> last_key{0};
  const std::lock_guard lock(mutex_);
  if (bytes_ + memory.size() > limit_bytes || entries_.size() >= limit_regions) {
    return Error::fixed(ENOMEM, "the fake device is at its limit");
  }
  if (memory.size() > limit_one_region)
    return Error::fixed(EINVAL, "too large for the fake device");
  const uint32_t key = ++last_key;
  const Entry entry{memory, access, {LocalKey{key}, RemoteKey{~key}}};
  EXPECT_TRUE(entries_.emplace(memory.data(), entry).second) << "registered twice";
  bytes_ += memory.size();
  if (on_register) on_register(entry);
  return Registration{entry.keys, memory.data()};
}

Result<Registration> FakeRegistrar::register_dma_buf(std::span<std::byte> range, int fd,
                                                     uint64_t offset, Access access) {
  auto registration = register_region(range, access);
  const std::lock_guard lock(mutex_);
  if (registration) entries_.at(range.data()).dma_buf = {fd, offset};
  return registration;
}

bool FakeRegistrar::deregister_region(const Registration& registration) noexcept {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(static_cast<std::byte*>(registration.handle));
  if (found == entries_.end()) {
    ADD_FAILURE() << "deregistered twice";
    return true;
  }
  if (on_deregister) on_deregister(found->second);
  bytes_ -= found->second.memory.size();
  entries_.erase(found);
  return !keys_stay_valid;
}

FakeRegistrar::Entry FakeRegistrar::covering(std::span<const std::byte> bytes) const {
  const std::lock_guard lock(mutex_);
  if (auto found = entries_.upper_bound(bytes.data()); found != entries_.begin()) {
    const Entry& entry = (--found)->second;
    if (bytes.data() + bytes.size() <= entry.memory.data() + entry.memory.size()) return entry;
  }
  throw std::runtime_error("the bytes are not within one registration");
}

size_t FakeRegistrar::regions() const {
  const std::lock_guard lock(mutex_);
  return entries_.size();
}

size_t FakeRegistrar::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

void PoolTest::start(const std::string& settings, Access access) {
  const PoolSettings base{.strategy = strategy, .max_size = 1024 * kMiB};
  pool = must(Pool::create(must(parse_settings(settings, base)), access));
  must(pool->attach(device));
}

void PoolTest::change(const std::string& settings) {
  must(pool->reconfigure(must(parse_settings(settings, pool->settings()))));
}

Buffer PoolTest::take(size_t bytes, const AllocateOptions& options) {
  return must(pool->allocate(bytes, options));
}

std::vector<Buffer> PoolTest::take_many(size_t count, size_t bytes) {
  std::vector<Buffer> buffers(count);
  for (Buffer& buffer : buffers) buffer = must(pool->allocate(bytes));
  return buffers;
}

std::vector<Buffer> PoolTest::fill(size_t bytes, const AllocateOptions& options) {
  std::vector<Buffer> buffers;
  while (auto buffer = pool->allocate(bytes, options)) buffers.push_back(std::move(*buffer));
  return buffers;
}

void PoolTest::TearDown() {
  if (pool) {
    const PoolStats stats = pool->stats();
    EXPECT_TRUE(adds_up(stats));
    EXPECT_EQ(stats.in_use_bytes, 0);
    EXPECT_EQ(stats.live_buffers, 0);
    EXPECT_TRUE(Pool::destroy(pool).ok());
  }
  EXPECT_EQ(device->regions(), 0);
}

bool overlap(const RegisteredBytes& a, const RegisteredBytes& b) {
  return a.data() < b.data() + b.size() && b.data() < a.data() + a.size();
}

::testing::AssertionResult adds_up(const PoolStats& stats) {
  const size_t parts[] = {stats.in_use_bytes, stats.cached_bytes, stats.free_bytes,
                          stats.unused_bytes};
  size_t sum = 0;
  for (const size_t part : parts) sum += std::min(part, stats.registered_bytes + 1);
  if (sum == stats.registered_bytes && sum <= stats.peak_registered_bytes &&
      stats.largest_free_bytes <= stats.free_bytes + stats.unused_bytes) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure()
         << ::testing::PrintToString(parts) << " against " << stats.registered_bytes
         << ", largest free " << stats.largest_free_bytes;
}

struct ParkedThread::State {
  std::latch worked{1};
  std::latch dismissed{1};
  std::jthread thread;
};

ParkedThread::ParkedThread(const std::function<void()>& work) : state_(new State) {
  state_->thread = std::jthread([&work, state = state_.get()] {
    work();
    state->worked.count_down();
    state->dismissed.wait();
  });
  state_->worked.wait();
}

ParkedThread::~ParkedThread() { state_->dismissed.count_down(); }

}  // namespace rdmapool::testing
