/* A program that uses an installed library, with stubs in place of a device. It is also built as
 * C++. Its argument is the pool's settings. */
#include <infiniband/verbs.h>
#include <rdmapool/rdmapool.h>
#include <stdio.h>
#include <stdlib.h>

struct ibv_mr* ibv_reg_mr_iova2(struct ibv_pd* pd, void* addr, size_t length, uint64_t iova,
                                unsigned access) {
  struct ibv_mr* mr = (struct ibv_mr*)calloc(1, sizeof *mr);
  (void)pd, (void)addr, (void)length, (void)iova, (void)access;
  mr->lkey = 42;
  return mr;
}

int ibv_dereg_mr(struct ibv_mr* mr) {
  free(mr);
  return 0;
}

int main(int argc, char** argv) {
  static struct ibv_pd pd;
  rdmapool* pool = NULL;
  struct rdmapool_buffer buffer;
  if (rdmapool_create(&pd, IBV_ACCESS_LOCAL_WRITE, argc > 1 ? argv[1] : NULL, &pool) != 0 ||
      rdmapool_alloc(pool, 100, &buffer) != 0 || rdmapool_free(pool, buffer.addr) != 0 ||
      rdmapool_destroy(pool) != 0 || rdmapool_cache_destroy(NULL) != 0) {
    puts(rdmapool_last_error());
    return 1;
  }
  printf("lkey %u\n", buffer.lkey);
  return 0;
}
