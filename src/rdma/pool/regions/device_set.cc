#include "rdma/pool/regions/device_set.h"

#include <algorithm>
#include <cerrno>

#include "rdma/pool/errors.h"
#include "rdma/pool/poison.h"
#include "rdma/pool/regions/address_map.h"
#include "rdma/pool/regions/populate.h"
#include "rdma/verbs/verbs_registrar.h"

namespace rdmapool::detail {
namespace {

void publish(Region& region, size_t device, Keys keys, ibv_mr* mr) noexcept {
  region.lkeys[device].store(keys.lkey, std::memory_order_relaxed);
  region.rkeys[device].store(keys.rkey, std::memory_order_relaxed);
  region.mrs[device].store(mr, std::memory_order_relaxed);
}

// A registration faults its pages in on one thread, at a few GiB a second.
void populate_if_large(const Region& region) {
  const bool is_pinned = !includes(region.access, Access::kOnDemand);
  if (region.for_any_size && !region.mapping.is_borrowed() && is_pinned &&
      region.bytes() > kPopulatePieceBytes && region.bytes() < memory_limits().available_bytes) {
    populate(region.mapping.memory());
  }
}

Result<Registration> register_on(Registrar& registrar, const Region& region) {
  const std::span<std::byte> memory = region.mapping.memory();
  if (!region.dma_buf) return registrar.register_region(memory, region.access);
  return registrar.register_dma_buf(memory, region.dma_buf->fd, region.dma_buf->offset,
                                    region.access);
}

}  // namespace

Result<void> DeviceSet::enrol(Region& region) {
  std::list<Region*> entry{&region};
  Result<void> ready;
  for (size_t device = 0; ready && device < kMaxDevices; ++device) {
    if (devices_[device]) ready = register_with(device, region);
  }
  if (ready && !AddressMap::add(region)) ready = no_bookkeeping_memory();
  if (!ready) {
    for (size_t device = 0; device < kMaxDevices; ++device) deregister_from(device, region);
    return ready;
  }
  poison(region.data(), region.bytes());
  region.enrolment = entry.begin();
  regions_.splice(regions_.end(), entry);
  return {};
}

void DeviceSet::dismiss(Region& region) noexcept {
  AddressMap::remove(region);
  unpoison(region.data(), region.bytes());
  for (size_t device = 0; device < kMaxDevices; ++device) deregister_from(device, region);
  regions_.erase(region.enrolment);
}

Result<void> DeviceSet::register_with(size_t device, Region& region) noexcept {
  try {
    const auto is_registered = [](const auto& registration) { return registration.has_value(); };
    if (std::ranges::none_of(region.registrations, is_registered)) populate_if_large(region);
    const auto registration = register_on(*devices_[device], region);
    if (!registration) {
      ++refusals_;
      return registration.error();
    }
    region.registrations[device] = *registration;
    void* const mr = handles_are_memory_regions(devices_[device]) ? registration->handle : nullptr;
    publish(region, device, registration->keys, static_cast<ibv_mr*>(mr));
    return {};
  } catch (const std::bad_alloc&) {
    return no_bookkeeping_memory();
  } catch (...) {
    ++refusals_;
    return Error::fixed(EIO, "a registrar's register_region threw; make it return an Error");
  }
}

void DeviceSet::deregister_from(size_t device, Region& region) noexcept {
  std::optional<Registration>& registration = region.registrations[device];
  if (!registration) return;
  publish(region, device, {}, nullptr);
  if (!devices_[device]->deregister_region(*registration)) {
    region.mapping.keep_for_ever();
    region.has_stray_key = true;
  }
  registration.reset();
}

Result<DeviceId> DeviceSet::attach(const std::shared_ptr<Registrar>& registrar) {
  const size_t device = std::find(devices_.begin(), devices_.end(), nullptr) - devices_.begin();
  if (device == kMaxDevices) {
    return Error(ENOSPC, "a pool has at most " + std::to_string(kMaxDevices) +
                             " devices; detach one, or use another pool");
  }
  const auto id = static_cast<DeviceId>(device);
  devices_[device] = registrar;
  for (Region* region : regions_) {
    if (const auto registered = register_with(device, *region); !registered) {
      detach(id);
      return registered.error();
    }
  }
  recount();
  return id;
}

std::shared_ptr<Registrar> DeviceSet::detach(DeviceId device) noexcept {
  const auto index = static_cast<size_t>(device);
  if (index >= kMaxDevices) return nullptr;
  for (Region* region : regions_) deregister_from(index, *region);
  std::shared_ptr<Registrar> registrar = std::move(devices_[index]);
  recount();
  return registrar;
}

Result<void> DeviceSet::check_support(Access access) const {
  for (const auto& device : devices_) {
    if (!device) continue;
    if (auto supported = device->supports(access); !supported) return supported;
  }
  return {};
}

void DeviceSet::recount() noexcept {
  unsigned charges = 0;
  for (const auto& device : devices_) charges += device ? device->lock_charges() : 0;
  lock_charges_ = charges;
  count_ = kMaxDevices - std::count(devices_.begin(), devices_.end(), nullptr);
}

}  // namespace rdmapool::detail
