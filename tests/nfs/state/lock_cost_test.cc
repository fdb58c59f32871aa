// What a lock call looks at, beside a crowd of other owners and beside ten times that crowd.
#include <random>

#include "tests/nfs/state/lock_fixture.h"

namespace nfs::state {
namespace {

// Readers share byte 0 and each hold a byte of their own. Writers each hold a byte, and wait for
// byte 0. A third kind waits for byte 1.
class Crowd {
 public:
  using Outcome = LockTable::Outcome;

  explicit Crowd(uint32_t size) {
    EXPECT_EQ(ask("holder", 0, 1, LockMode::kExclusive), Outcome::kGranted);
    for (uint32_t i = 0; i < size; ++i) {
      EXPECT_EQ(ask("reader", i, 0, LockMode::kShared), Outcome::kGranted);
      EXPECT_EQ(ask("reader", i, 10 + 2 * i, LockMode::kExclusive), Outcome::kGranted);
      EXPECT_EQ(ask("writer", i, 11 + 2 * i, LockMode::kExclusive), Outcome::kGranted);
      EXPECT_EQ(ask("writer", i, 0, LockMode::kExclusive), Outcome::kWaiting);
      EXPECT_EQ(ask("queuer", i, 1, LockMode::kExclusive), Outcome::kWaiting);
    }
  }

  std::map<std::string, uint64_t> costs() {
    std::map<std::string, uint64_t> visited;
    const auto note = [&](const char* call) { visited[call] = std::exchange(entries_visited, 0); };
    entries_visited = 0;
    EXPECT_EQ(ask("new", 0, 0, LockMode::kShared), Outcome::kGranted);
    note("share");
    EXPECT_EQ(ask("new", 0, 1, LockMode::kShared), Outcome::kWaiting);
    note("wait with a crowd behind");
    EXPECT_EQ(ask("new", 1, 5, LockMode::kExclusive), Outcome::kGranted);
    EXPECT_EQ(ask("new", 1, 0, LockMode::kExclusive), Outcome::kWaiting);
    note("wait with a crowd ahead");
    EXPECT_EQ(ask("reader", 0, 11, LockMode::kExclusive), Outcome::kDeadlock);
    note("deadlock");
    table_.unlock(request_of("reader", 1, 0, LockMode::kShared));
    note("unlock that frees nobody");
    table_.unlock(request_of("holder", 0, 1, LockMode::kExclusive));
    EXPECT_EQ(offers_, 1);
    note("unlock that frees one");
    for (const fs::Handle& file : table_.files_of("new")) table_.release_client(file, "new");
    EXPECT_FALSE(table_.has_client("new"));
    note("release a client");
    return visited;
  }

 private:
  LockRequest request_of(const char* client, uint32_t process, uint64_t byte, LockMode mode) const {
    return {file_.handle(), {client, "", process}, {{byte, byte}, mode}};
  }
  Outcome ask(const char* client, uint32_t process, uint64_t byte, LockMode mode) {
    return table_.lock(request_of(client, process, byte, mode), file_.open(),
                       [this](WaitId) { ++offers_; });
  }

  testing_locks::ScratchFile file_;
  LockTable table_{{SIZE_MAX, SIZE_MAX, SIZE_MAX, SIZE_MAX}};
  int offers_ = 0;
};

TEST(LockCost, TenTimesTheOwnersAndWaitersCostLessThanThreeTimesAsMuch) {
  const auto usual = Crowd(40).costs();
  for (const auto& [call, visited] : Crowd(400).costs()) {
    EXPECT_LT(visited, 3 * usual.at(call)) << call;
  }
}

TEST(RangeIndexTest, ItAgreesWithAPlainSearch) {
  using Entry = std::pair<ByteRange, int>;
  std::mt19937 random(1);
  const auto random_entry = [&] {
    const uint64_t first = random() % 200;
    return Entry({first, first + random() % 6}, static_cast<int>(random() % 3));
  };
  RangeIndex<int> index;
  std::set<Entry> entries;
  for (int step = 0; step < 2000; ++step) {
    const Entry added = random_entry();
    if (entries.insert(added).second) index.insert(added.first, added.second);
    if (entries.size() > 80) {
      const Entry gone = *std::next(entries.begin(), static_cast<int>(random() % entries.size()));
      index.erase(gone.first, gone.second);
      entries.erase(gone);
    }

    const auto [range, ignored] = random_entry();
    std::vector<Entry> expected;
    std::optional<uint64_t> reach;
    uint64_t last_before_next = ByteRange::kEnd;
    for (const auto& [held, value] : entries) {
      if (held.overlaps(range) && value != ignored) expected.emplace_back(held, value);
      if (held.overlaps({range.first, range.first})) reach = std::max(reach.value_or(0), held.last);
      if (held.first > range.first) last_before_next = std::min(last_before_next, held.first - 1);
    }
    std::vector<Entry> found;
    index.any_of(range, ignored, [&](ByteRange held, int value) {
      found.emplace_back(held, value);
      return false;
    });
    ASSERT_TRUE(found == expected) << "at step " << step;
    ASSERT_EQ(index.reach_from(range.first), reach);
    ASSERT_EQ(index.last_before_next(range.first), last_before_next);
  }
}

TEST(LockCycle, ALongOneThroughManyFilesIsFound) {
  constexpr uint32_t kLength = 50;
  const std::array<testing_locks::ScratchFile, kLength> files;
  LockTable table({SIZE_MAX, SIZE_MAX, SIZE_MAX, SIZE_MAX});
  const auto ask = [&](uint32_t owner, uint32_t index) {
    const LockRequest request{files[index].handle(), {"a", "", owner}, {{}, LockMode::kExclusive}};
    return table.lock(request, files[index].open(), [](WaitId) {});
  };
  for (uint32_t i = 0; i < kLength; ++i) ASSERT_EQ(ask(i, i), LockTable::Outcome::kGranted);
  for (uint32_t i = 0; i < kLength; ++i) {
    if (i == kLength / 2) continue;
    ASSERT_EQ(ask(i, (i + 1) % kLength), LockTable::Outcome::kWaiting);
  }
  EXPECT_EQ(ask(kLength / 2, kLength / 2 + 1), LockTable::Outcome::kDeadlock);
}

}  // namespace
}  // namespace nfs::state
