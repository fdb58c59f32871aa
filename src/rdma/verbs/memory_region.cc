#include <rdmapool/verbs.h>

#include <cerrno>

#include "rdma/verbs/idle_registrations.h"
#include "rdma/verbs/register_memory.h"
#include "rdma/verbs/system.h"

namespace rdmapool {
namespace {

// Drivers do not say which limit they met, so see whether the lock limit explains it.
Error out_of_resources(const ProtectionDomain& domain, size_t bytes) {
  constexpr size_t kPartialPagesBytes = 8192;
  const auto limit = detail::lock_limit_bytes();
  if (limit && detail::pinned_bytes() + bytes + kPartialPagesBytes > *limit) {
    return detail::lock_limit_error("ibv_reg_mr", bytes, *limit);
  }
  const std::string max_regions = domain.max_regions() != 0
                                      ? "max_mr is " + std::to_string(domain.max_regions())
                                      : "max_mr in ibv_devinfo -v";
  return {ENOMEM, "the device refused to register " + std::to_string(bytes) +
                      " bytes, within the lock limit: it has no memory region left (" +
                      max_regions +
                      "; an rdma control group may allow fewer), or the machine no memory; "
                      "use fewer and larger regions (region_size), or lower max_size"};
}

Error registration_error(int code, const ProtectionDomain& domain, size_t bytes, Access access) {
  const bool may_lock_nothing = code == EPERM && detail::lock_limit_bytes() == 0;
  if (code == 0 || code == ENOMEM || code == EAGAIN || code == ENOSPC || may_lock_nothing) {
    return out_of_resources(domain, bytes);
  }
  return detail::system_error(
      code, "cannot register " + std::to_string(bytes) + " bytes for \"" + to_string(access) + "\"",
      code == EFAULT ? "check that the memory is mapped, and writable if the access writes"
                     : "check that the device is present and supports this access and size");
}

}  // namespace

Result<ibv_mr*> detail::register_memory_once(const ProtectionDomain* domain,
                                             std::span<std::byte> memory, Access access) {
  if (domain == nullptr) return Error::fixed(EINVAL, "the protection domain is null; allocate one");
  if (memory.empty()) return Error::fixed(EINVAL, "cannot register 0 bytes; give at least 1");
  if (auto supported = domain->supports(access); !supported) return supported.error();

  const auto flags = static_cast<unsigned>(access);
  errno = 0;
  // The kernel takes the address that peers use from the iova, not from the zero-based flag.
  ibv_mr* mr = includes(access, Access::kZeroBased)
                   ? ibv_reg_mr_iova2(domain->get(), memory.data(), memory.size(), 0, flags)
                   : ibv_reg_mr(domain->get(), memory.data(), memory.size(), flags);
  if (mr == nullptr) return registration_error(errno, *domain, memory.size(), access);
  return mr;
}

Result<ibv_mr*> detail::register_memory(const ProtectionDomain* domain, std::span<std::byte> memory,
                                        Access access) {
  return IdleRegistrations::give_way_to(
      [&] { return register_memory_once(domain, memory, access); });
}

Result<std::shared_ptr<MemoryRegion>> MemoryRegion::create(std::shared_ptr<ProtectionDomain> domain,
                                                           std::span<std::byte> memory,
                                                           Access access, Metadata metadata) {
  std::shared_ptr<MemoryRegion> region(new MemoryRegion);
  const auto mr = detail::register_memory(domain.get(), memory, access);
  if (!mr) return mr.error();
  region->mr_ = *mr;
  region->domain_ = std::move(domain);
  region->metadata_ = std::move(metadata);
  region->memory_ = memory;
  region->access_ = access;
  return region;
}

MemoryRegion::~MemoryRegion() {
  if (mr_ != nullptr) ibv_dereg_mr(mr_);
}

}  // namespace rdmapool
