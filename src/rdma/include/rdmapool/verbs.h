// Owners for the verbs objects that registered memory depends on. Each keeps the one before it
// alive: MemoryRegion, ProtectionDomain, Device.
//
// Threads: all are immutable once made, and can be shared freely.
#pragma once

#include <infiniband/verbs.h>
#include <rdmapool/access.h>
#include <rdmapool/detail/type_of.h>
#include <rdmapool/keys.h>
#include <rdmapool/result.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <typeinfo>
#include <vector>

namespace rdmapool {

class Device {
 public:
  // The machine's RDMA devices. Empty if it has none.
  static std::vector<std::string> names();
  // An empty name opens the first device.
  static Result<std::shared_ptr<Device>> open(std::string_view name = {});

  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  ibv_context* get() const noexcept { return context_; }
  const char* name() const noexcept;

 private:
  explicit Device(ibv_context* context) noexcept : context_(context) {}

  ibv_context* context_;
};

class ProtectionDomain {
 public:
  static Result<std::shared_ptr<ProtectionDomain>> allocate(std::shared_ptr<Device> device);
  // `context`, such as librdmacm's, must outlive the domain.
  static Result<std::shared_ptr<ProtectionDomain>> allocate(ibv_context* context);
  // `pd` stays the caller's, and must outlive the result. Unless on-demand paging is asked for,
  // it is only ever passed to ibv_reg_mr, so it may be a test's stub.
  static std::shared_ptr<ProtectionDomain> borrow(ibv_pd* pd);

  ProtectionDomain(const ProtectionDomain&) = delete;
  ProtectionDomain& operator=(const ProtectionDomain&) = delete;
  ~ProtectionDomain();

  ibv_pd* get() const noexcept { return pd_; }

  // EINVAL for an invalid combination, EOPNOTSUPP for one that this device lacks.
  Result<void> supports(Access access) const;

  // The device's limit on memory regions; 0 for a borrowed domain, where it is not known.
  size_t max_regions() const noexcept { return max_regions_; }

 private:
  explicit ProtectionDomain(ibv_pd* pd) noexcept : pd_(pd) {}

  ibv_pd* pd_;
  bool owned_ = false;
  size_t max_regions_ = 0;
  std::shared_ptr<Device> device_;
};

// A value of any type that travels with a MemoryRegion, and is destroyed after deregistration. It
// can therefore own the memory.
//
// Without RTTI, a type is known by the address of a symbol. Two shared libraries then agree on a
// type only if neither hides its symbols; otherwise get() gives null.
class Metadata {
 public:
  Metadata() noexcept = default;
  template <class T>
  static Metadata of(T value) {
    Metadata metadata;
    metadata.value_ = std::make_shared<T>(std::move(value));
    metadata.type_ = &detail::type_of<T>();
    return metadata;
  }

  // Null unless the value is a T.
  template <class T>
  T* get() const noexcept {
    return value_ && *type_ == detail::type_of<T>() ? static_cast<T*>(value_.get()) : nullptr;
  }

 private:
  std::shared_ptr<void> value_;
  const std::type_info* type_ = nullptr;
};

// One registration, undone when the last owner lets go. The memory must outlive it.
class MemoryRegion {
 public:
  // When the device refuses for lack of resources, the error is ENOMEM and names the limit.
  static Result<std::shared_ptr<MemoryRegion>> create(std::shared_ptr<ProtectionDomain> domain,
                                                      std::span<std::byte> memory, Access access,
                                                      Metadata metadata = {});

  MemoryRegion(const MemoryRegion&) = delete;
  MemoryRegion& operator=(const MemoryRegion&) = delete;
  ~MemoryRegion();

  ibv_mr* get() const noexcept { return mr_; }
  std::byte* address() const noexcept { return memory_.data(); }
  size_t length() const noexcept { return memory_.size(); }
  Access access() const noexcept { return access_; }
  LocalKey lkey() const noexcept { return LocalKey{mr_->lkey}; }
  RemoteKey rkey() const noexcept { return RemoteKey{mr_->rkey}; }
  Keys keys() const noexcept { return {lkey(), rkey()}; }
  const std::shared_ptr<ProtectionDomain>& domain() const noexcept { return domain_; }

  // Null unless the region was created with a T.
  template <class T>
  T* metadata() const noexcept {
    return metadata_.get<T>();
  }

 private:
  MemoryRegion() = default;

  std::shared_ptr<ProtectionDomain> domain_;
  Metadata metadata_;
  std::span<std::byte> memory_;
  Access access_ = Access::kNone;
  ibv_mr* mr_ = nullptr;
};

}  // namespace rdmapool
