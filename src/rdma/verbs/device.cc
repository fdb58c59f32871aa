#include <rdmapool/verbs.h>

#include <cerrno>

#include "rdma/verbs/system.h"

namespace rdmapool {
namespace {

class DeviceList {
 public:
  DeviceList() : list_(ibv_get_device_list(&count_)) {}
  DeviceList(const DeviceList&) = delete;
  DeviceList& operator=(const DeviceList&) = delete;
  ~DeviceList() {
    if (list_ != nullptr) ibv_free_device_list(list_);
  }

  std::span<ibv_device*> devices() const {
    return {list_, list_ == nullptr ? 0 : static_cast<size_t>(count_)};
  }

 private:
  int count_ = 0;
  ibv_device** list_;
};

Error no_such_device(std::string_view name) {
  std::string present;
  for (const std::string& other : Device::names()) present += " " + other;
  if (present.empty()) {
    return Error::fixed(ENODEV,
                        "this machine has no RDMA device; load the card's driver, or add Soft-RoCE "
                        "with: rdma link add rxe0 type rxe netdev INTERFACE");
  }
  return {ENODEV, "no RDMA device is named \"" + std::string(name) + "\"; use one of:" + present};
}

}  // namespace

std::vector<std::string> Device::names() {
  const DeviceList list;
  std::vector<std::string> found;
  for (ibv_device* device : list.devices()) found.emplace_back(ibv_get_device_name(device));
  return found;
}

Result<std::shared_ptr<Device>> Device::open(std::string_view name) {
  const DeviceList list;
  for (ibv_device* candidate : list.devices()) {
    const std::string found = ibv_get_device_name(candidate);
    if (!name.empty() && name != found) continue;
    std::shared_ptr<Device> device(new Device(nullptr));
    device->context_ = ibv_open_device(candidate);
    if (device->context_ != nullptr) return device;
    const int code = errno;
    return detail::system_error(code, "cannot open RDMA device " + found,
                                "check the permissions of /dev/infiniband");
  }
  return no_such_device(name);
}

Device::~Device() {
  if (context_ != nullptr) ibv_close_device(context_);
}

const char* Device::name() const noexcept { return ibv_get_device_name(context_->device); }

Result<std::shared_ptr<ProtectionDomain>> ProtectionDomain::allocate(
    std::shared_ptr<Device> device) {
  auto domain = allocate(device ? device->get() : nullptr);
  if (domain) (*domain)->device_ = std::move(device);
  return domain;
}

Result<std::shared_ptr<ProtectionDomain>> ProtectionDomain::allocate(ibv_context* context) {
  if (context == nullptr) return Error::fixed(EINVAL, "the device is null; open one first");
  std::shared_ptr<ProtectionDomain> domain(new ProtectionDomain(nullptr));
  domain->pd_ = ibv_alloc_pd(context);
  if (domain->pd_ == nullptr) {
    const int code = errno;
    return detail::system_error(code, "cannot allocate a protection domain",
                                "check that the device is present, and max_pd in ibv_devinfo -v");
  }
  domain->owned_ = true;
  ibv_device_attr attributes{};
  if (ibv_query_device(context, &attributes) == 0) domain->max_regions_ = attributes.max_mr;
  return domain;
}

std::shared_ptr<ProtectionDomain> ProtectionDomain::borrow(ibv_pd* pd) {
  return std::shared_ptr<ProtectionDomain>(new ProtectionDomain(pd));
}

ProtectionDomain::~ProtectionDomain() {
  if (owned_) ibv_dealloc_pd(pd_);
}

Result<void> ProtectionDomain::supports(Access access) const {
  if (pd_ == nullptr) return Error::fixed(EINVAL, "the protection domain is null; allocate one");
  if (auto valid = validate(access); !valid) return valid;
  if (!includes(access, Access::kOnDemand)) return {};
  ibv_device_attr_ex attributes{};
  if (ibv_query_device_ex(pd_->context, nullptr, &attributes) == 0 &&
      (attributes.odp_caps.general_caps & IBV_ODP_SUPPORT) != 0) {
    return {};
  }
  return Error(EOPNOTSUPP, std::string("device ") + ibv_get_device_name(pd_->context->device) +
                               " does not support on-demand access; remove that flag");
}

}  // namespace rdmapool
