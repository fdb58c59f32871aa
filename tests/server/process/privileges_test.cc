#include <unistd.h>

#include "tests/server/process/fixture.h"

namespace testing_server {
namespace {

// An ordinary user has no capabilities either, and has nothing to lend that is not its own.
TEST_F(Program, OnlyAnOrdinaryUserMayServeWithoutCapabilities) {
  const bool is_root = geteuid() == 0;
  const Words wrapper{"setpriv", is_root ? "--bounding-set=-all" : "--inh-caps=-all"};
  const Outcome checked = outcome_of(command({"check"}, wrapper));
  EXPECT_EQ(has(checked.errors, "CAP_SETUID, CAP_SETGID, CAP_DAC_OVERRIDE"), is_root);
  server_ = std::make_unique<Child>(command({"serve"}, wrapper));
  ASSERT_EQ(server_->logs("ready: "), !is_root) << server_->errors();
  EXPECT_TRUE(has(server_->errors(), is_root ? "run as an ordinary user" : "every client acts as"));
}

}  // namespace
}  // namespace testing_server
