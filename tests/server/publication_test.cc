#include "server/run/publication.h"

#include <gtest/gtest.h>

namespace server::run {
namespace {

TEST(Publication, BlamesARivalLockManagerOnTheKernelsLockd) {
  std::string_view remedy;
  for (const rpc::portmap::KnownProgram& program : known_programs()) {
    if (program.number == 100021) remedy = program.remedy;
  }
  EXPECT_NE(remedy.find("lockd"), remedy.npos);
}

}  // namespace
}  // namespace server::run
