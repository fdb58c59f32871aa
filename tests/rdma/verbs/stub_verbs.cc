#include "tests/rdma/verbs/stub_verbs.h"

using rdmapool::testing::WithStubVerbs;

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t /*iova*/,
                         unsigned access) {
  static uint32_t last_key = 0;
  if (WithStubVerbs::refuse_with != 0) {
    errno = WithStubVerbs::refuse_with;
    return nullptr;
  }
  WithStubVerbs::last_access = access;
  ++last_key;
  auto* mr =
      new ibv_mr{.pd = pd, .addr = addr, .length = length, .lkey = last_key, .rkey = ~last_key};
  WithStubVerbs::registered.insert(mr);
  return mr;
}

ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* pd, uint64_t offset, size_t length, uint64_t iova, int fd,
                          int access) {
  WithStubVerbs::last_dma_buf = {fd, offset};
  return ibv_reg_mr_iova2(pd, reinterpret_cast<void*>(iova), length, iova, access);
}

int ibv_dereg_mr(ibv_mr* mr) {
  EXPECT_EQ(WithStubVerbs::registered.erase(mr), 1);
  delete mr;
  return WithStubVerbs::deregister_with;
}
