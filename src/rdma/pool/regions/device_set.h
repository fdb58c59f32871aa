// A pool's devices, and the slow work on its regions: each is registered with every device, and
// entered in the address map.
//
// Threads: one at a time, and without the pool's lock. The counts may be read by any.
#pragma once

#include <rdmapool/registrar.h>

#include <array>
#include <atomic>
#include <list>

#include "rdma/pool/regions/region.h"

namespace rdmapool::detail {

class DeviceSet {
 public:
  // With every device or with none.
  Result<void> enrol(Region& region);
  void dismiss(Region& region) noexcept;

  // All regions or none are registered.
  Result<DeviceId> attach(const std::shared_ptr<Registrar>& registrar);
  // Returns the registrar, for the caller to destroy.
  std::shared_ptr<Registrar> detach(DeviceId device) noexcept;
  Result<void> check_support(Access access) const;

  size_t count() const noexcept { return count_; }
  unsigned lock_charges() const noexcept { return lock_charges_; }
  uint64_t refusals() const noexcept { return refusals_; }

 private:
  Result<void> register_with(size_t device, Region& region) noexcept;
  void deregister_from(size_t device, Region& region) noexcept;
  void recount() noexcept;

  std::array<std::shared_ptr<Registrar>, kMaxDevices> devices_;
  std::list<Region*> regions_;
  std::atomic<size_t> count_ = 0;
  std::atomic<unsigned> lock_charges_ = 0;
  std::atomic<uint64_t> refusals_ = 0;
};

}  // namespace rdmapool::detail
