// Partitions and devices, for C.
#include <rdmapool/verbs.h>

#include <new>

#include "rdma/c/pool_handle.h"
#include "rdma/pool/errors.h"
#include "rdma/verbs/last_error.h"

using namespace rdmapool;

namespace {

// Runs `change` on the pool. It gives nothing, or an id, which goes to `number`.
template <class Change, class... Number>
int change_pool(rdmapool_pool* pool, Change change, Number*... number) try {
  if (pool == nullptr || ((number == nullptr) || ...)) return detail::null_argument();
  const auto result = change(*pool->pool);
  if (!result) return detail::report(result.error());
  ((*number = static_cast<Number>(*result)), ...);
  return 0;
} catch (const std::bad_alloc&) {
  return detail::report(detail::no_bookkeeping_memory());
}

int add_caller_region(rdmapool_pool* pool, unsigned partition, const CallerMemory& memory) {
  return change_pool(
      pool, [&](Pool& it) { return it.add_region(detail::partition_numbered(partition), memory); });
}

}  // namespace

int rdmapool_add_partition(rdmapool_pool* pool, int access, size_t reserve, size_t max_size,
                           unsigned* partition) {
  const auto add = [&](Pool& it) {
    return it.add_partition(static_cast<Access>(access), {reserve, max_size});
  };
  return change_pool(pool, add, partition);
}

int rdmapool_set_limits(rdmapool_pool* pool, unsigned partition, size_t reserve, size_t max_size) {
  return change_pool(pool, [&](Pool& it) {
    return it.set_limits(detail::partition_numbered(partition), {reserve, max_size});
  });
}

int rdmapool_remove_partition(rdmapool_pool* pool, unsigned partition) {
  return change_pool(
      pool, [&](Pool& it) { return it.remove_partition(detail::partition_numbered(partition)); });
}

int rdmapool_add_caller_partition(rdmapool_pool* pool, int access, unsigned* partition) {
  const auto add = [&](Pool& it) { return it.add_caller_partition(static_cast<Access>(access)); };
  return change_pool(pool, add, partition);
}

int rdmapool_add_region(rdmapool_pool* pool, unsigned partition, void* addr, size_t length) {
  return add_caller_region(pool, partition, {.range = {static_cast<std::byte*>(addr), length}});
}

int rdmapool_add_dma_buf(rdmapool_pool* pool, unsigned partition, void* addr, size_t length, int fd,
                         uint64_t offset) {
  if (fd < 0) return detail::report(Error::fixed(EBADF, "the descriptor is negative; open one"));
  return add_caller_region(pool, partition, {{static_cast<std::byte*>(addr), length}, fd, offset});
}

int rdmapool_attach(rdmapool_pool* pool, ibv_pd* pd, unsigned* device) {
  if (pd == nullptr) return detail::null_argument();
  return change_pool(
      pool, [&](Pool& it) { return it.attach(ProtectionDomain::borrow(pd)); }, device);
}

int rdmapool_detach(rdmapool_pool* pool, unsigned device) {
  if (pool == nullptr) return detail::null_argument();
  if (device < kMaxDevices) pool->pool->detach(static_cast<DeviceId>(device));
  return 0;
}

int rdmapool_device_keys(rdmapool_pool* pool, const void* inside, unsigned device, uint32_t* lkey,
                         uint32_t* rkey) {
  if (pool == nullptr) return detail::null_argument();
  const auto region = detail::find_region(pool->core, inside, device);
  if (!region) return detail::report(region.error());
  const Keys keys = detail::keys_of(**region, device);
  if (lkey != nullptr) *lkey = raw(keys.lkey);
  if (rkey != nullptr) *rkey = raw(keys.rkey);
  return 0;
}

int rdmapool_mr(rdmapool_pool* pool, const void* inside, unsigned device, ibv_mr** mr,
                int* access) {
  if (pool == nullptr) return detail::null_argument();
  const auto region = detail::find_region(pool->core, inside, device);
  if (!region) return detail::report(region.error());
  if (mr != nullptr) *mr = (*region)->mrs[device].load(std::memory_order_relaxed);
  if (access != nullptr) *access = static_cast<int>((*region)->access);
  return 0;
}
