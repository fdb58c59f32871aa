#include <rdmapool/registration_cache.h>

#include <cerrno>
#include <new>

#include "rdma/registration_cache/core.h"

namespace rdmapool {

Lease::Lease(cache::Entry& entry) noexcept : entry_(&entry), keys_(entry.keys) {}

Lease::Lease(const Lease& other) noexcept : entry_(other.entry_), keys_(other.keys_) {
  if (entry_ != nullptr) cache::Core::retain(*entry_);
}

ibv_mr* Lease::mr() const noexcept { return entry_ != nullptr ? entry_->mr.get() : nullptr; }

Access Lease::access() const noexcept { return entry_ != nullptr ? entry_->access : Access::kNone; }

void Lease::release() noexcept {
  keys_ = {};
  if (entry_ != nullptr) cache::Core::release(*std::exchange(entry_, nullptr));
}

Result<std::unique_ptr<RegistrationCache>> RegistrationCache::create(
    std::shared_ptr<ProtectionDomain> domain, const CacheSettings& settings) {
  auto core = cache::Core::create(std::move(domain), settings);
  if (!core) return core.error();
  std::unique_ptr<RegistrationCache> made(new (std::nothrow) RegistrationCache(std::move(*core)));
  if (!made) return Error::fixed(ENOMEM, "out of memory for the cache");
  return made;
}

RegistrationCache::RegistrationCache(std::unique_ptr<cache::Core> core) noexcept
    : core_(std::move(core)) {}

RegistrationCache::~RegistrationCache() { cache::Core::destroy(std::move(core_)); }

Result<Lease> RegistrationCache::acquire(const void* address, size_t bytes, Access access) {
  auto entry = core_->acquire(address, bytes, access);
  if (!entry) return entry.error();
  return Lease(**entry);
}

Result<void> RegistrationCache::invalidate(const void* address, size_t bytes) {
  return core_->invalidate(address, bytes);
}

void RegistrationCache::flush() { core_->flush(); }

CacheStats RegistrationCache::stats() { return core_->stats(); }

Result<void> RegistrationCache::notifier_status() const { return core_->notifier_status(); }

}  // namespace rdmapool
