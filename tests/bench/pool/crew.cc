#include "tests/bench/pool/crew.h"

#include <sched.h>
#include <unistd.h>

namespace pool_bench {

void take_own_core(size_t thread, size_t threads) {
  cpu_set_t cores;
  if (threads == 1 || sched_getaffinity(getpid(), sizeof cores, &cores) != 0) return;
  if (static_cast<size_t>(CPU_COUNT(&cores)) < threads) return;
  for (size_t core = 0, allowed = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &cores) && allowed++ != thread) CPU_CLR(core, &cores);
  }
  sched_setaffinity(0, sizeof cores, &cores);
}

Crew::Crew(size_t threads) : gate_(static_cast<ptrdiff_t>(threads) + 1), ends_(threads) {
  for (size_t thread = 0; thread < threads; ++thread) {
    threads_.emplace_back([this, thread] { work(thread); });
  }
}

Crew::~Crew() {
  job_ = nullptr;
  gate_.arrive_and_wait();
}

Clock::duration Crew::run(const Job& job) {
  job_ = &job;
  awake_ = 0;
  started_ = false;
  gate_.arrive_and_wait();
  gate_.arrive_and_wait();
  return std::ranges::max(ends_) - start_;
}

void Crew::work(size_t thread) {
  take_own_core(thread, ends_.size());
  for (gate_.arrive_and_wait(); job_ != nullptr; gate_.arrive_and_wait()) {
    if (++awake_ == ends_.size()) {
      start_ = Clock::now();
      started_ = true;
    }
    spin_until([this] { return started_.load(); });
    (*job_)(thread, start_);
    ends_[thread] = Clock::now();
    gate_.arrive_and_wait();
  }
}

}  // namespace pool_bench
