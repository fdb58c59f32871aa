#pragma once

#include <rdmapool/rdmapool.h>

#include <cstring>

#include "tests/rdma/verbs/stub_verbs.h"

namespace rdmapool::testing {

class CInterface : public WithStubVerbs {
 protected:
  int create(const char* settings) {
    return rdmapool_create(pd(), IBV_ACCESS_LOCAL_WRITE, settings, &pool);
  }
  rdmapool_stats stats() const {
    rdmapool_stats now{};
    EXPECT_EQ(rdmapool_get_stats(pool, &now, sizeof now), 0);
    return now;
  }
  static bool last_error_has(const char* words) {
    return std::strstr(rdmapool_last_error(), words) != nullptr;
  }
  void TearDown() override {
    EXPECT_EQ(rdmapool_destroy(pool), 0);
    WithStubVerbs::TearDown();
  }

  rdmapool_pool* pool = nullptr;
  rdmapool_buffer buffer{};
};

}  // namespace rdmapool::testing
