#include "rdma/registration_cache/fork_safety.h"

#include <infiniband/verbs.h>
#include <pthread.h>
#include <sys/mman.h>

#include <cerrno>
#include <mutex>

// What ibv_reg_mr marks pages with. libibverbs exports both, but installs no header for them.
extern "C" int ibv_dontfork_range(void* base, size_t bytes);
extern "C" int ibv_dofork_range(void* base, size_t bytes);

namespace rdmapool::cache {
namespace {

// A mark on one page splits its mapping, and mremap refuses to grow a range over the split.
bool marks_a_scratch_page() noexcept {
  const size_t page = page_bytes();
  void* scratch = mmap(nullptr, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (scratch == MAP_FAILED) return true;
  bool marks = true;
  if (ibv_dontfork_range(scratch, page) == 0) {
    marks = mremap(scratch, 2 * page, 3 * page, 0) == MAP_FAILED && errno == EFAULT;
    ibv_dofork_range(scratch, page);
  }
  munmap(scratch, 3 * page);
  return marks;
}

// "Unneeded" describes the kernel. Some releases of libibverbs mark pages all the same.
bool verbs_marks_pages() noexcept {
  const ibv_fork_status status = ibv_is_fork_initialized();
  return status == IBV_FORK_UNNEEDED ? marks_a_scratch_page() : status == IBV_FORK_ENABLED;
}

// malloc takes its locks after this handler has run, so a driver that allocates can still finish.
struct ForkGate {
  static void close() {
    mutex.lock();
    while (const uint32_t count = unmarking.load()) unmarking.wait(count);
  }
  static void open() { mutex.unlock(); }

  static inline std::mutex mutex;
  static inline std::atomic<uint32_t> unmarking = 0;
};

[[maybe_unused]] const int fork_gate_error =
    pthread_atfork(ForkGate::close, ForkGate::open, ForkGate::open);

}  // namespace

bool ForkSafety::enabled() noexcept {
  if (state_ == State::kUnknown) state_ = verbs_marks_pages() ? State::kEnabled : State::kDisabled;
  return state_ == State::kEnabled;
}

UnmarkPages::UnmarkPages(AddressRange pages) noexcept : pages_(pages) {
  const std::lock_guard lock(ForkGate::mutex);
  ++ForkGate::unmarking;
}

// libibverbs counts a page's registrations and marks it for the first only, so this lasts.
UnmarkPages::~UnmarkPages() {
  madvise(pages_.address(), pages_.bytes(), MADV_DOFORK);
  if (--ForkGate::unmarking == 0) ForkGate::unmarking.notify_all();
}

}  // namespace rdmapool::cache
