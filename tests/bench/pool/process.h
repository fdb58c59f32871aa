// Ending the benchmark, and measuring in a process that nothing earlier has used.
#pragma once

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <type_traits>

namespace pool_bench {

[[noreturn, gnu::cold]] inline void give_up(const char* why) {
  std::fprintf(stderr, "bench-pool: %s\n", why);
  _exit(1);
}

// A general allocator keeps what one workload leaves, which would help or hinder the next.
// The caller must have only one thread.
template <class Measure>
auto in_new_process(Measure measure) {
  using Figures = decltype(measure());
  static_assert(std::is_trivially_copyable_v<Figures>);
  void* shared =
      mmap(nullptr, sizeof(Figures), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) give_up("cannot map a page for the figures");
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    const Figures figures = measure();
    std::memcpy(shared, &figures, sizeof figures);
    _exit(0);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child) give_up("cannot start a process");
  if (WIFSIGNALED(status)) give_up(strsignal(WTERMSIG(status)));
  if (status != 0) give_up("a measurement failed");
  const Figures figures = *static_cast<Figures*>(shared);
  munmap(shared, sizeof figures);
  return figures;
}

}  // namespace pool_bench
