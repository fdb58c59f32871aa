#include "rdma/pool/regions/region_set.h"

#include <algorithm>
#include <cerrno>

#include "rdma/pool/errors.h"
#include "rdma/pool/poison.h"
#include "rdma/pool/regions/address_map.h"

namespace rdmapool::detail {
namespace {

// The hugetlb flag is a promise to the device, so it goes only with regions that keep it.
Access access_of(const Region& region) noexcept {
  const Access access = region.partition->access;
  return region.mapping.pages() == PageKind::kHugetlb ? access : without(access, Access::kHugetlb);
}

void publish_keys(Region& region, size_t device, Keys keys) noexcept {
  region.lkeys[device].store(keys.lkey, std::memory_order_relaxed);
  region.rkeys[device].store(keys.rkey, std::memory_order_relaxed);
}

}  // namespace

Result<void> RegionSet::grow(PartitionState& partition, RegionPlan plan,
                             const PoolSettings& settings) noexcept {
  try {
    return add_region(partition, plan, settings);
  } catch (const std::bad_alloc&) {
    return no_bookkeeping_memory();
  }
}

Result<void> RegionSet::add_region(PartitionState& partition, RegionPlan plan,
                                   const PoolSettings& settings) {
  if (!store_.reserve()) return no_bookkeeping_memory();
  auto mapping = Mapping::create(plan.bytes, plan.alignment, settings);
  if (!mapping) return mapping.error();
  std::list<Region> fresh;
  Region& region = fresh.emplace_back(std::move(*mapping));
  region.partition = &partition;
  region.single_use = plan.single_use;
  region.position = fresh.begin();

  Result<void> ready;
  for (size_t device = 0; ready && device < kMaxDevices; ++device) {
    if (devices_[device]) ready = register_with(device, region);
  }
  if (ready && !AddressMap::add(region)) ready = no_bookkeeping_memory();
  if (!ready) {
    deregister(region);
    return ready;
  }

  idle_.splice(idle_.end(), fresh);
  poison(region.data(), region.bytes());
  partition.heap->add(region);
  region.serial = ++registrations_;
  registered_bytes_ += region.bytes();
  unused_bytes_ += region.bytes();
  peak_registered_bytes_ = std::max(peak_registered_bytes_, registered_bytes_);
  if (region.mapping.pages() == PageKind::kHugetlb) hugetlb_bytes_ += region.bytes();
  note_size(region);
  return {};
}

void RegionSet::release(Region& idle_region) noexcept {
  const size_t bytes = idle_region.bytes();
  const bool single_use = idle_region.single_use;
  idle_region.partition->heap->remove(idle_region);
  AddressMap::remove(idle_region);
  unpoison(idle_region.data(), bytes);
  deregister(idle_region);
  registered_bytes_ -= bytes;
  unused_bytes_ -= bytes;
  if (idle_region.mapping.pages() == PageKind::kHugetlb) hugetlb_bytes_ -= bytes;
  idle_.erase(idle_region.position);
  if (!single_use) forget_size(bytes);
}

void RegionSet::release_all_idle() noexcept {
  while (!idle_.empty()) release(idle_.front());
}

void RegionSet::note_size(const Region& region) noexcept {
  if (region.single_use || region.bytes() < largest_region_bytes_) return;
  if (region.bytes() > largest_region_bytes_) regions_of_largest_size_ = 0;
  largest_region_bytes_ = region.bytes();
  ++regions_of_largest_size_;
}

void RegionSet::forget_size(size_t bytes) noexcept {
  if (bytes != largest_region_bytes_ || --regions_of_largest_size_ > 0) return;
  largest_region_bytes_ = 0;
  for (const auto* list : {&busy_, &idle_}) {
    for (const Region& region : *list) note_size(region);
  }
}

Block RegionSet::lend(PartitionState& partition, Shape shape, uint8_t size_class,
                      Search search) noexcept {
  Fragment* fragment = store_.reserve() ? partition.heap->carve(shape, search) : nullptr;
  return fragment != nullptr ? note_lent(fragment, size_class) : Block{};
}

Block RegionSet::lend_from_busy(PartitionState& partition, Shape shape,
                                uint8_t size_class) noexcept {
  Fragment* fragment = store_.reserve() ? partition.heap->carve(shape, Search::kQuick) : nullptr;
  if (fragment == nullptr) return {};
  if (fragment->region->lent_fragments == 0) {
    partition.heap->take_back(fragment);
    return {};
  }
  return note_lent(fragment, size_class);
}

Block RegionSet::note_lent(Fragment* fragment, uint8_t size_class) noexcept {
  AddressMap::add(fragment);
  Region& region = *fragment->region;
  if (region.lent_fragments++ == 0) {
    busy_.splice(busy_.end(), idle_, region.position);
    unused_bytes_ -= region.bytes();
    region.seen_idle_at.reset();
  }
  region.lent_bytes += fragment->bytes;
  lent_bytes_ += fragment->bytes;
  ++lent_fragments_;
  return {fragment->data, Origin(&region, size_class)};
}

void RegionSet::take_back(Block block) noexcept {
  Fragment* fragment = AddressMap::fragment_of(block);
  Region& region = *fragment->region;
  region.lent_bytes -= fragment->bytes;
  lent_bytes_ -= fragment->bytes;
  --lent_fragments_;
  region.partition->heap->take_back(fragment);
  if (--region.lent_fragments > 0) return;
  idle_.splice(idle_.end(), busy_, region.position);
  unused_bytes_ += region.bytes();
  if (region.single_use || region.mapping.is_kept_for_ever()) release(region);
}

Result<void> RegionSet::register_with(size_t device, Region& region) noexcept {
  try {
    const auto registration =
        devices_[device]->register_region(region.mapping.memory(), access_of(region));
    if (!registration) {
      ++refusals_;
      return registration.error();
    }
    region.registrations[device] = *registration;
    publish_keys(region, device, registration->keys);
    return {};
  } catch (const std::bad_alloc&) {
    return no_bookkeeping_memory();
  } catch (...) {
    ++refusals_;
    return Error::fixed(EIO, "a registrar's register_region threw; make it return an Error");
  }
}

void RegionSet::deregister_from(size_t device, Region& region) noexcept {
  std::optional<Registration>& registration = region.registrations[device];
  if (!registration) return;
  publish_keys(region, device, {});
  if (!devices_[device]->deregister_region(*registration)) region.mapping.keep_for_ever();
  registration.reset();
}

void RegionSet::deregister(Region& region) noexcept {
  for (size_t device = 0; device < kMaxDevices; ++device) deregister_from(device, region);
}

Result<DeviceId> RegionSet::attach(const std::shared_ptr<Registrar>& registrar) {
  const size_t device = std::find(devices_.begin(), devices_.end(), nullptr) - devices_.begin();
  if (device == kMaxDevices) {
    return Error(ENOSPC, "a pool has at most " + std::to_string(kMaxDevices) +
                             " devices; detach one, or use another pool");
  }
  const auto id = static_cast<DeviceId>(device);
  devices_[device] = registrar;
  for (auto* list : {&busy_, &idle_}) {
    for (Region& region : *list) {
      if (const auto registered = register_with(device, region); !registered) {
        detach(id);
        return registered.error();
      }
    }
  }
  return id;
}

std::shared_ptr<Registrar> RegionSet::detach(DeviceId device) noexcept {
  const auto index = static_cast<size_t>(device);
  if (index >= kMaxDevices) return nullptr;
  for (auto* list : {&busy_, &idle_}) {
    for (Region& region : *list) deregister_from(index, region);
  }
  for (auto next = idle_.begin(); next != idle_.end();) {
    Region& region = *next++;
    if (region.mapping.is_kept_for_ever()) release(region);
  }
  return std::move(devices_[index]);
}

Result<void> RegionSet::check_devices_support(Access access) const {
  for (const auto& device : devices_) {
    if (!device) continue;
    if (auto supported = device->supports(access); !supported) return supported;
  }
  return {};
}

unsigned RegionSet::lock_charges() const noexcept {
  unsigned charges = 0;
  for (const auto& device : devices_) charges += device ? device->lock_charges() : 0;
  return charges;
}

PoolStats RegionSet::stats() const noexcept {
  PoolStats stats;
  const size_t busy_bytes = registered_bytes_ - unused_bytes_;
  stats.registered_bytes = registered_bytes_;
  stats.in_use_bytes = lent_bytes_;
  stats.free_bytes = busy_bytes - lent_bytes_;
  stats.unused_bytes = unused_bytes_;
  stats.peak_registered_bytes = peak_registered_bytes_;
  stats.locked_bytes = registered_bytes_ * lock_charges();
  stats.hugetlb_bytes = hugetlb_bytes_;
  if (busy_bytes != 0) {
    stats.fragmentation = static_cast<double>(stats.free_bytes) / static_cast<double>(busy_bytes);
  }
  stats.regions = busy_.size() + idle_.size();
  stats.live_buffers = lent_fragments_;
  stats.devices = kMaxDevices - std::count(devices_.begin(), devices_.end(), nullptr);
  stats.registrations = registrations_;
  stats.deregistrations = registrations_ - stats.regions;
  stats.refused_registrations = refusals_;
  return stats;
}

std::vector<RegionInfo> RegionSet::describe() const {
  std::vector<const Region*> all;
  for (const auto* list : {&busy_, &idle_}) {
    for (const Region& region : *list) all.push_back(&region);
  }
  std::sort(all.begin(), all.end(),
            [](const Region* a, const Region* b) { return a->serial < b->serial; });
  std::vector<RegionInfo> described;
  described.reserve(all.size());
  for (const Region* region : all) {
    described.push_back({region->data(), region->bytes(), region->lent_bytes,
                         region->lent_fragments, region->partition->id, region->partition->access,
                         region->mapping.pages()});
  }
  return described;
}

}  // namespace rdmapool::detail
