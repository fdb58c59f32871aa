#include "tests/bench/pool/stub_device.h"

#include <rdmapool/verbs.h>

#include <atomic>
#include <thread>

#include "tests/bench/pool/process.h"

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t /*iova*/,
                         unsigned /*access*/) {
  static std::atomic<uint32_t> last_key;
  auto& registrations = pool_bench::registrations_of_this_thread();
  ++registrations.count;
  std::this_thread::sleep_for(registrations.delay);
  const uint32_t key = ++last_key;
  return new ibv_mr{.pd = pd, .addr = addr, .length = length, .lkey = key, .rkey = key};
}

int ibv_dereg_mr(ibv_mr* mr) {
  delete mr;
  return 0;
}

namespace pool_bench {

ThreadRegistrations& registrations_of_this_thread() {
  thread_local ThreadRegistrations registrations;
  return registrations;
}

ibv_pd* stub_domain() {
  static ibv_pd domain;
  return &domain;
}

std::string settings_text(const char* strategy, const char* other) {
  const std::string text = std::string("max_size=16G,strategy=") + strategy;
  return other == nullptr ? text : text + "," + other;
}

std::unique_ptr<rdmapool::Pool> make_pool(const std::string& settings) {
  const auto parsed = rdmapool::parse_settings(settings);
  if (!parsed) give_up(parsed.error().message());
  auto pool = rdmapool::Pool::create(*parsed);
  if (!pool) give_up(pool.error().message());
  const auto device = (*pool)->attach(rdmapool::ProtectionDomain::borrow(stub_domain()));
  if (!device) give_up(device.error().message());
  return std::move(*pool);
}

}  // namespace pool_bench
