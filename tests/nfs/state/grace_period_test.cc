#include "tests/nfs/state/state_fixture.h"

namespace nfs::state {
namespace {

class GracePeriodTest : public testing_locks::StateThreadTest {
 protected:
  GracePeriod& grace() { return state_->grace(); }
  bool ends() {
    return run_until([&] { return !grace().is_active(); });
  }
};

TEST_F(GracePeriodTest, ItEndsAsSoonAsNobodyIsExpectedAndNoReclaimRuns) {
  EXPECT_FALSE(grace().is_active());
  grace().expect("a");
  grace().expect("b");
  grace().start_clock_soon();
  EXPECT_FALSE(grace().admit_reclaim("stranger"));
  auto reclaim = grace().admit_reclaim("a");
  ASSERT_TRUE(reclaim);
  grace().forget("a");
  EXPECT_FALSE(grace().admit_reclaim("a"));
  grace().forget("b");
  EXPECT_TRUE(grace().is_active());
  reclaim.reset();
  EXPECT_FALSE(grace().is_active());
}

TEST_F(GracePeriodTest, ItsTimeDoesNotRunOutUnderAReclaim) {
  settings_.grace = kMoment;
  restart();
  grace().expect("a");
  auto reclaim = grace().admit_reclaim("a");
  grace().start_clock_soon();
  ASSERT_TRUE(run_until([&] { return !grace().admit_reclaim("a"); }));
  EXPECT_TRUE(grace().is_active());
  reclaim.reset();
  EXPECT_FALSE(grace().is_active());
}

TEST_F(GracePeriodTest, NeitherAStuckReclaimNorAnAbsentClientHoldsItForEver) {
  settings_.grace = settings_.grace_overtime = kMoment;
  restart();
  grace().expect("a");
  grace().expect("absent");
  const auto stuck = grace().admit_reclaim("a");
  grace().start_clock_soon();
  EXPECT_TRUE(ends());
  EXPECT_FALSE(grace().admit_reclaim("absent"));
}

TEST_F(GracePeriodTest, ItLastsAsLongAsAClientNeeds) {
  settings_.grace = kMoment;
  restart();
  grace().expect("a", kLongTime);
  grace().start_clock_soon();
  EXPECT_GT(grace().allow_full_length(), kLongTime - std::chrono::minutes(10));
}

TEST_F(GracePeriodTest, ItNoLongerWaitsForTheNeedOfAClientThatHasFinished) {
  settings_.grace = kMoment;
  restart();
  grace().expect("never says that it has finished");
  grace().expect("a", kLongTime);
  grace().expect("b", kLongTime);
  grace().start_clock_soon();
  grace().forget("a");
  EXPECT_GT(grace().allow_full_length(), kLongTime - std::chrono::minutes(10));
  grace().forget("b");
  EXPECT_TRUE(ends());
}

TEST_F(GracePeriodTest, AClientThatFinishesLeavesTheOthersTheFullLength) {
  settings_.grace = kLongTime;
  restart();
  grace().expect("other");
  grace().expect("a", 2 * kLongTime);
  grace().start_clock_soon();
  grace().forget("a");
  EXPECT_TRUE(grace().admit_reclaim("other"));
}

}  // namespace
}  // namespace nfs::state
