#include "nfs/local/files/shared_sync.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>
#include <vector>

namespace {

// A sync covers the changes that were made before it began. Every third one fails.
TEST(SharedSync, AnswersEachChangeFromASyncThatBeganAfterIt) {
  constexpr int kThreads = 8;
  constexpr int kChangesEach = 50;
  nfs::local::SharedSync shared;
  std::atomic<int> changes = 0;
  std::atomic<int> stable_changes = 0;
  std::atomic<int> syncs = 0;
  std::atomic<int> failures_heard = 0;
  const auto sync = [&]() -> nfs::fs::Result<void> {
    const int covered = changes;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    if (++syncs % 3 == 0) return nfs::fs::Failure::kIo;
    stable_changes = covered;
    return {};
  };
  const auto change_often = [&] {
    for (int round = 0; round < kChangesEach; ++round) {
      const int change = ++changes;
      if (shared.run(sync)) {
        EXPECT_GE(stable_changes, change);
      } else {
        ++failures_heard;
      }
    }
  };
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) thread = std::jthread(change_often);
  threads.clear();
  EXPECT_LT(syncs, changes);
  EXPECT_GE(failures_heard, syncs / 3);
}

}  // namespace
