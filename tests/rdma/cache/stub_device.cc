#include "tests/rdma/cache/stub_device.h"

#include <cerrno>

namespace rdmapool::testing {
namespace {
StubDevice* current_stub = nullptr;
}

StubDevice::StubDevice() { current_stub = this; }
StubDevice::~StubDevice() { current_stub = nullptr; }

}  // namespace rdmapool::testing

using rdmapool::testing::current_stub;

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t /*iova*/,
                         unsigned /*access*/) {
  auto& device = *current_stub;
  device.attempted_bytes += length;
  if (device.fail_with != 0 || device.live >= device.capacity ||
      device.live_bytes + length > device.capacity_bytes) {
    errno = device.fail_with != 0 ? device.fail_with.load() : ENOMEM;
    return nullptr;
  }
  ++device.live;
  device.live_bytes += length;
  const uint32_t key = ++device.registrations;
  auto* region = new ibv_mr{.pd = pd,
                            .addr = addr,
                            .length = length,
                            .lkey = key,
                            .rkey = key + rdmapool::testing::StubDevice::kRemoteKeyOffset};
  if (device.on_register) device.on_register(*region);
  return region;
}

#undef ibv_reg_mr
ibv_mr* ibv_reg_mr(ibv_pd* pd, void* addr, size_t length, int access) {
  return ibv_reg_mr_iova2(pd, addr, length, reinterpret_cast<uintptr_t>(addr), access);
}

ibv_fork_status ibv_is_fork_initialized() { return current_stub->fork_status; }

int ibv_dereg_mr(ibv_mr* mr) {
  if (current_stub->on_deregister) current_stub->on_deregister(*mr);
  --current_stub->live;
  current_stub->live_bytes -= mr->length;
  delete mr;
  return 0;
}
