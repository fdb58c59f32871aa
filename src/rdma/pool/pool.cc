#include <rdmapool/pool.h>
#include <rdmapool/registrar.h>

#include <cerrno>

#include "rdma/pool/by_address.h"
#include "rdma/pool/pool_allocator.h"

namespace rdmapool {

Result<std::unique_ptr<Pool>> Pool::create(const PoolSettings& settings, Access access) {
  if (const auto valid = validate(settings); !valid) return valid.error();
  std::unique_ptr<Pool> pool(new Pool(detail::PoolCore::create(settings)));
  const auto first = pool->add_partition(access);
  if (!first) return first.error();
  pool->first_ = pool->core_->partition(*first);
  if (const auto grown = pool->core_->preallocate(); !grown) return grown.error();
  return pool;
}

Result<void> Pool::destroy(std::unique_ptr<Pool>& pool) {
  if (pool && pool->core_->in_use()) {
    return Error::fixed(EBUSY,
                        "the pool has live buffers or waiters; free and cancel them all first");
  }
  pool.reset();
  return {};
}

Pool::Pool(detail::PoolCore* core) noexcept : core_(core), first_(nullptr) {}

Pool::~Pool() { core_->close(); }

Result<DeviceId> Pool::attach(std::shared_ptr<Registrar> registrar) {
  const std::shared_ptr<Registrar> kept = std::move(registrar);
  return core_->attach(kept);
}

Result<DeviceId> Pool::attach(std::shared_ptr<ProtectionDomain> domain) {
  return attach(make_verbs_registrar(std::move(domain)));
}

void Pool::detach(DeviceId device) noexcept { core_->detach(device); }

Result<Partition> Pool::add_partition(Access access) { return add_partition(access, {}); }

Result<Partition> Pool::add_partition(Access access, const PartitionLimits& limits) {
  return core_->add_partition(access, limits, detail::RegionSource::kPool);
}

Result<void> Pool::set_limits(Partition partition, const PartitionLimits& limits) {
  return core_->set_limits(partition, limits);
}

Result<Partition> Pool::add_caller_partition(Access access) {
  return core_->add_partition(access, {}, detail::RegionSource::kCaller);
}

Result<void> Pool::add_region(Partition partition, const CallerMemory& memory) {
  return core_->add_region(partition, memory);
}

Result<void> Pool::remove_partition(Partition partition) {
  return core_->remove_partition(partition);
}

Result<Buffer> Pool::allocate(size_t bytes, const AllocateOptions& options) noexcept {
  if (detail::Block cached; core_->take_cached(bytes, options, cached))
    return Buffer(cached, bytes);
  const auto block = core_->allocate(bytes, options);
  if (!block) return block.error();
  return Buffer(*block, bytes);
}

void Pool::wait(Waiter& waiter, size_t bytes, const AllocateOptions& options) noexcept {
  core_->wait(waiter, bytes, options);
}

bool Pool::cancel(Waiter& waiter) noexcept { return core_->cancel(waiter); }

Result<void> Pool::free(void* address) noexcept {
  if (detail::free_by_address(core_, address)) return {};
  return Error::fixed(EINVAL,
                      "the address is not the start of a buffer that this pool has handed out by "
                      "address; free each buffer once, in the pool that it came from");
}

Result<Keys> Pool::keys(const void* inside, DeviceId device) const noexcept {
  const auto index = static_cast<size_t>(device);
  const auto region = detail::find_region(core_, inside, index);
  if (!region) return region.error();
  return detail::keys_of(**region, index);
}

bool Pool::tick(std::chrono::steady_clock::time_point now) noexcept { return core_->tick(now); }

size_t Pool::trim() noexcept { return core_->trim(); }

Result<void> Pool::reconfigure(const PoolSettings& settings) {
  return core_->reconfigure(settings);
}

PoolSettings Pool::settings() const { return core_->settings(); }

PoolStats Pool::stats() const noexcept { return core_->stats(); }

std::vector<RegionInfo> Pool::regions() const { return core_->regions(); }

}  // namespace rdmapool
