#include "tests/bench/pool/resident.h"

#include <sys/prctl.h>

#include <fstream>
#include <string>

#include "tests/bench/pool/process.h"

namespace pool_bench {
namespace {

double status_bytes(std::string_view label) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (double kibibytes = 0; word == label && status >> kibibytes) return kibibytes * kKiB;
  }
  give_up("/proc/self/status does not give the resident memory");
}

}  // namespace

double peak_resident_over_live(const Entrant& entrant, const Workload& workload) {
  constexpr uint64_t kMostBatches = 200;
  constexpr size_t kMostTouchedBytes = size_t{8192} * kMiB;
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  const auto contender = entrant.make(workload);
  const Script script(workload);
  size_t touched_bytes = 0;
  const auto run = [&](Batch batch) {
    for (size_t index = 0; index < batch.count; ++index) {
      contender->replace(0, batch.part(index, 1), nullptr);
      contender->touch(batch.slots[index], batch.sizes[index]);
      touched_bytes += batch.sizes[index];
    }
  };

  const double before = status_bytes("VmRSS:");
  run(script.filling());
  uint64_t batches = 0;
  for (uint64_t seed = first_seed(0); batches < kMostBatches && touched_bytes < kMostTouchedBytes;
       ++batches) {
    run(script.next(seed));
  }
  const double growth = status_bytes("VmHWM:") - before;
  return growth / static_cast<double>(peak_live_bytes(script, {&batches, 1}));
}

}  // namespace pool_bench
