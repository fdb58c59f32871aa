#include "rdma/pool/regions/populate.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <thread>

namespace rdmapool::detail {
namespace {

constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which older C libraries lack.
constexpr size_t kMostPopulatingThreads = 16;

struct Population {
  std::span<std::byte> memory;
  std::atomic<size_t> next{0};
  std::atomic<bool> failed{false};
};

void* populate_pieces(void* argument) noexcept {
  auto& work = *static_cast<Population*>(argument);
  while (!work.failed) {
    const size_t offset = work.next.fetch_add(kPopulatePieceBytes);
    if (offset >= work.memory.size()) break;
    const size_t bytes = std::min(kPopulatePieceBytes, work.memory.size() - offset);
    if (madvise(&work.memory[offset], bytes, kPopulateWrite) != 0) work.failed = true;
  }
  return nullptr;
}

}  // namespace

bool populate(std::span<std::byte> memory) noexcept {
  Population work{memory};
  const size_t pieces = memory.size() / kPopulatePieceBytes;
  const size_t wanted =
      pieces < 2
          ? 1
          : std::min<size_t>({pieces, std::thread::hardware_concurrency(), kMostPopulatingThreads});

  // The helpers inherit this mask, so that they never take a signal meant for the program.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  pthread_t helpers[kMostPopulatingThreads];
  size_t started = 0;
  while (started + 1 < wanted &&
         pthread_create(&helpers[started], nullptr, populate_pieces, &work) == 0) {
    ++started;
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);

  populate_pieces(&work);
  while (started > 0) pthread_join(helpers[--started], nullptr);
  return !work.failed;
}

}  // namespace rdmapool::detail
