// Random operations on the table, and on a model that keeps one mode for each owner and byte.
#include <algorithm>
#include <random>

#include "tests/nfs/state/lock_fixture.h"

namespace nfs::state {
namespace {

constexpr size_t kCells = 10;  // The last stands for all the rest of the file.
constexpr uint32_t kOwners = 4;
constexpr int kModelSteps = 1500;

using Cell = std::optional<LockMode>;
using Row = std::array<Cell, kCells>;

struct Ask {
  uint32_t owner = 0;
  size_t first = 0;
  size_t last = 0;
  LockMode mode = LockMode::kShared;
  bool operator==(const Ask&) const = default;
};

class LockModel {
 public:
  bool blocks(uint32_t holder, const Ask& ask) const {
    for (size_t cell = ask.first; holder != ask.owner && cell <= ask.last; ++cell) {
      const Cell held = rows[holder][cell];
      if (held && std::max(*held, ask.mode) == LockMode::kExclusive) return true;
    }
    return false;
  }

  bool is_blocked(const Ask& ask) const {
    for (uint32_t holder = 0; holder < kOwners; ++holder) {
      if (blocks(holder, ask)) return true;
    }
    return false;
  }

  bool leads_to(const Ask& ask, uint32_t target, uint32_t depth = 0) const {
    for (uint32_t holder = 0; holder < kOwners && depth < kOwners; ++holder) {
      if (!blocks(holder, ask)) continue;
      if (holder == target) return true;
      for (const Ask& next : waiting) {
        if (next.owner == holder && leads_to(next, target, depth + 1)) return true;
      }
    }
    return false;
  }

  LockTable::Outcome lock(const Ask& ask, bool waits) {
    if (!is_blocked(ask)) {
      change(ask, ask.mode);
      return LockTable::Outcome::kGranted;
    }
    if (!waits) return LockTable::Outcome::kConflict;
    if (std::find(waiting.begin(), waiting.end(), ask) == waiting.end()) {
      if (leads_to(ask, ask.owner)) return LockTable::Outcome::kDeadlock;
      waiting.push_back(ask);
    }
    return LockTable::Outcome::kWaiting;
  }

  void change(const Ask& ask, Cell value) {
    for (size_t cell = ask.first; cell <= ask.last; ++cell) rows[ask.owner][cell] = value;
    const auto next = std::find_if(waiting.begin(), waiting.end(),
                                   [&](const Ask& waiter) { return !is_blocked(waiter); });
    if (next == waiting.end()) return;
    const Ask served = *next;
    waiting.erase(next);
    woken.push_back(served);
    change(served, served.mode);
  }

  size_t runs() const {
    size_t count = 0;
    for (const Row& row : rows) {
      for (size_t cell = 0; cell < kCells; ++cell) {
        if (row[cell] && (cell == 0 || row[cell] != row[cell - 1])) ++count;
      }
    }
    return count;
  }

  std::array<Row, kOwners> rows;
  std::vector<Ask> waiting;
  std::vector<Ask> woken;
};

class LockModelTest : public testing::TestWithParam<unsigned> {
 protected:
  size_t below(size_t bound) { return random_() % bound; }

  Ask random_ask() {
    const size_t first = below(kCells);
    Ask ask{static_cast<uint32_t>(below(kOwners)), first, first + below(kCells - first),
            below(3) == 0 ? LockMode::kExclusive : LockMode::kShared};
    if (below(6) == 0) ask = {ask.owner, 0, kCells - 1, ask.mode};
    return ask;
  }

  LockRequest request_of(const Ask& ask) const {
    const ByteRange range{ask.first, ask.last == kCells - 1 ? ByteRange::kEnd : ask.last};
    return {file_.handle(), {std::to_string(ask.owner % 2), "", ask.owner}, {range, ask.mode}};
  }

  void lock(const Ask& ask, bool waits) {
    LockTable::OnOffer on_offer = [this, ask](WaitId id) {
      woken_.push_back(ask);
      offers_.push_back(id);
    };
    EXPECT_EQ(table_.test(request_of(ask), file_.open()).has_value(), model_.is_blocked(ask));
    EXPECT_EQ(table_.lock(request_of(ask), file_.open(), waits ? on_offer : nullptr),
              model_.lock(ask, waits));
  }

  void step() {
    Ask ask = random_ask();
    const size_t choice = below(10);
    if (choice < 5) {
      lock(ask, choice < 2);
    } else if (choice < 9) {
      table_.unlock(request_of(ask));
      model_.change(ask, std::nullopt);
    } else {
      if (!model_.waiting.empty()) ask = model_.waiting[below(model_.waiting.size())];
      EXPECT_EQ(table_.cancel(request_of(ask)), std::erase(model_.waiting, ask) == 1);
    }
    for (const WaitId id : std::exchange(offers_, {})) table_.confirm(id);
  }

  void compare() {
    EXPECT_TRUE(woken_ == model_.woken);
    EXPECT_EQ(table_.counts().locks, model_.runs());
    EXPECT_EQ(table_.counts().waiters, model_.waiting.size());
    EXPECT_EQ(table_.counts().files, model_.runs() > 0 ? 1 : 0);
    for (size_t cell = 0; cell < kCells; ++cell) {
      Cell strongest;
      for (uint32_t owner = 0; owner < kOwners; ++owner) {
        const Cell held = model_.rows[owner][cell];
        strongest = std::max(strongest, held);
        if (held) {
          EXPECT_TRUE(table_.holds(request_of({owner, cell, cell, *held})));
        }
      }
      const auto real = local_conflict(outsider_.get(), {{cell, cell}, LockMode::kExclusive});
      EXPECT_EQ(real ? Cell(real->lock.mode) : Cell(), strongest) << "the kernel, at " << cell;
    }
  }

  std::mt19937 random_{GetParam()};
  testing_locks::ScratchFile file_;
  io::Fd outsider_ = file_.open();
  LockTable table_{{SIZE_MAX, SIZE_MAX, SIZE_MAX, SIZE_MAX}};
  LockModel model_;
  std::vector<Ask> woken_;
  std::vector<WaitId> offers_;
};

TEST_P(LockModelTest, TheTableAndTheKernelAgreeWithTheModel) {
  for (int count = 0; count < kModelSteps; ++count) {
    step();
    compare();
    ASSERT_FALSE(HasFailure()) << "at step " << count;
  }
  EXPECT_GT(woken_.size(), 10);
}

TEST_P(LockModelTest, SizeAfterForetellsTheSize) {
  LockRanges ranges;
  for (int count = 0; count < kModelSteps; ++count) {
    const LockedRange lock = request_of(random_ask()).lock;
    const bool sets = below(2) == 0;
    const size_t foretold = ranges.size_after(lock.range, sets ? Cell(lock.mode) : Cell());
    sets ? ranges.set(lock) : ranges.clear(lock.range);
    ASSERT_EQ(ranges.size(), foretold) << "at step " << count;
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, LockModelTest, testing::Values(1, 2, 3, 4));

}  // namespace
}  // namespace nfs::state
