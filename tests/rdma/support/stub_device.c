/* Link this into a program, and libibverbs seems to have one device, whose local keys are all 42.
 */
#include <infiniband/verbs.h>
#include <stdlib.h>

static struct ibv_device device;
static struct ibv_device* devices[] = {&device, NULL};
static struct ibv_context context = {.device = &device};
static struct ibv_pd domain = {.context = &context};

struct ibv_device** ibv_get_device_list(int* count) {
  if (count != NULL) *count = 1;
  return devices;
}
void ibv_free_device_list(struct ibv_device** list) { (void)list; }
const char* ibv_get_device_name(struct ibv_device* named) {
  return named == &device ? "stub" : NULL;
}

struct ibv_context* ibv_open_device(struct ibv_device* opened) {
  return opened == &device ? &context : NULL;
}
int ibv_close_device(struct ibv_context* closed) { return closed == &context ? 0 : -1; }
int ibv_query_device(struct ibv_context* asked, struct ibv_device_attr* attributes) {
  *attributes = (struct ibv_device_attr){.max_mr = 65536, .max_mr_size = UINT64_MAX};
  return asked == &context ? 0 : EINVAL;
}

struct ibv_pd* ibv_alloc_pd(struct ibv_context* owner) {
  return owner == &context ? &domain : NULL;
}
int ibv_dealloc_pd(struct ibv_pd* pd) { return pd == &domain ? 0 : EINVAL; }

struct ibv_mr* ibv_reg_mr_iova2(struct ibv_pd* pd, void* addr, size_t length, uint64_t iova,
                                unsigned access) {
  struct ibv_mr* mr = malloc(sizeof *mr);
  (void)iova, (void)access;
  if (mr != NULL) *mr = (struct ibv_mr){.pd = pd, .addr = addr, .length = length, .lkey = 42};
  return mr;
}

int ibv_dereg_mr(struct ibv_mr* mr) {
  free(mr);
  return 0;
}
