// Pools on a device whose ibv_reg_mr does nothing, unless a thread asks for it to take time.
#pragma once

#include <rdmapool/pool.h>

#include <chrono>
#include <string>

namespace pool_bench {

struct ThreadRegistrations {
  std::chrono::milliseconds delay{0};
  uint64_t count = 0;
};
ThreadRegistrations& registrations_of_this_thread();

ibv_pd* stub_domain();

// The defaults, with a cap that no workload reaches; otherwise the lock limit would set one.
std::string settings_text(const char* strategy = "fit", const char* other = nullptr);

std::unique_ptr<rdmapool::Pool> make_pool(const std::string& settings = settings_text());

}  // namespace pool_bench
