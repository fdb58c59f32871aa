// The sanitizers have allocators of their own, and under them nothing is recycled.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

#include "tests/allocation_counter.h"
#include "tests/nfs/local/fixture.h"

namespace testing_local {
namespace {

class WarmCalls : public StoreTest {
 protected:
  // The loop runs within one task, since entering it allocates.
  io::Task<size_t> allocations_in_a_round(Handle handle) {
    const size_t before = heap_allocations;
    const auto written =
        co_await write_through(*files, caller, handle, 0, block, Stability::kUnstable, change);
    const auto file = co_await files->resolve(caller, handle);
    if (!file) co_return SIZE_MAX;
    const auto open =
        co_await files->open(*file, DataAccess::kRead, DataAccess::kNone, OpenFor::kData);
    if (!open) co_return SIZE_MAX;
    const auto got = co_await files->read(*file, *open, 0, block);
    const auto found = co_await files->get_attributes(*file, kBasicAttributes);
    co_return written&& got&& found ? heap_allocations - before : SIZE_MAX;
  }

  std::array<std::byte, 4096> block{};
};
IN_EVERY_MODE(WarmCalls);

TEST_P(WarmCalls, AllocateNothing) {
  const Handle file = make_file("file");
  settings.exports.push_back({.name = "/data", .path = top, .clients = {.this_machine = false}});
  reload();  // So that a rule has to be chosen.
  // The first rounds warm up, and a long stall could let the file be closed.
  size_t rounds_that_allocate = 0;
  for (int round = 0; round < 50; ++round) {
    if (run(allocations_in_a_round(file)) != 0) ++rounds_that_allocate;
  }
  EXPECT_LE(rounds_that_allocate, 5U);
}

}  // namespace
}  // namespace testing_local

#endif
