#include "rdma/verbs/verbs_registrar.h"

#include <rdmapool/registrar.h>
#include <rdmapool/verbs.h>

#include <cerrno>

#include "rdma/verbs/register_memory.h"
#include "rdma/verbs/system.h"

namespace rdmapool {
namespace {

Registration registration_of(ibv_mr* mr) { return {{LocalKey{mr->lkey}, RemoteKey{mr->rkey}}, mr}; }

class VerbsRegistrar final : public Registrar {
 public:
  explicit VerbsRegistrar(std::shared_ptr<ProtectionDomain> domain) : domain_(std::move(domain)) {}

  Result<Registration> register_region(std::span<std::byte> memory, Access access) override {
    const auto mr = detail::register_memory(domain_.get(), memory, access);
    if (!mr) return mr.error();
    return registration_of(*mr);
  }

  Result<Registration> register_dma_buf(std::span<std::byte> range, int fd, uint64_t offset,
                                        Access access) override {
    ibv_mr* mr =
        ibv_reg_dmabuf_mr(domain_->get(), offset, range.size(),
                          reinterpret_cast<uintptr_t>(range.data()), fd, static_cast<int>(access));
    if (mr != nullptr) return registration_of(mr);
    const int code = errno;
    return detail::system_error(code, "cannot register a dma-buf",
                                "check its descriptor, offset and size, and that the card's "
                                "driver supports dma-buf");
  }

  // Any other error, as from a device that was removed, leaves no valid key.
  bool deregister_region(const Registration& registration) noexcept override {
    return ibv_dereg_mr(static_cast<ibv_mr*>(registration.handle)) != EBUSY;
  }

  Result<void> supports(Access access) const override {
    if (!domain_) return Error::fixed(EINVAL, "the protection domain is null; allocate one");
    return domain_->supports(access);
  }

 private:
  std::shared_ptr<ProtectionDomain> domain_;
};

}  // namespace

// The deleter marks these registrars. A program's own may have been built without type information.
bool detail::handles_are_memory_regions(const std::shared_ptr<Registrar>& registrar) noexcept {
  return std::get_deleter<std::default_delete<VerbsRegistrar>>(registrar) != nullptr;
}

std::shared_ptr<Registrar> make_verbs_registrar(std::shared_ptr<ProtectionDomain> domain) {
  return std::make_unique<VerbsRegistrar>(std::move(domain));
}

}  // namespace rdmapool
