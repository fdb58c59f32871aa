// This program's own ibv_reg_mr, ibv_reg_dmabuf_mr and ibv_dereg_mr.
#pragma once

#include <infiniband/verbs.h>

#include <set>

#include "tests/rdma/support/checks.h"

namespace rdmapool::testing {

class WithStubVerbs : public ::testing::Test {
 public:
  static inline std::set<ibv_mr*> registered;
  static inline unsigned last_access = 0;
  static inline std::pair<int, uint64_t> last_dma_buf;  // Its descriptor and offset.
  static inline int refuse_with = 0;                    // An errno.
  static inline int deregister_with = 0;

 protected:
  // Reading through it would crash, as it may with any program's stubs.
  static ibv_pd* pd() { return reinterpret_cast<ibv_pd*>(alignof(ibv_pd)); }

  void TearDown() override {
    refuse_with = 0;
    deregister_with = 0;
    EXPECT_TRUE(registered.empty());
  }
};

}  // namespace rdmapool::testing
