#include <rdmapool/registrar.h>
#include <rdmapool/verbs.h>

#include <cerrno>

#include "rdma/verbs/register_memory.h"

namespace rdmapool {
namespace {

class VerbsRegistrar final : public Registrar {
 public:
  explicit VerbsRegistrar(std::shared_ptr<ProtectionDomain> domain) : domain_(std::move(domain)) {}

  Result<Registration> register_region(std::span<std::byte> memory, Access access) override {
    const auto mr = detail::register_memory(domain_.get(), memory, access);
    if (!mr) return mr.error();
    return Registration{{LocalKey{(*mr)->lkey}, RemoteKey{(*mr)->rkey}}, *mr};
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

std::shared_ptr<Registrar> make_verbs_registrar(std::shared_ptr<ProtectionDomain> domain) {
  return std::make_shared<VerbsRegistrar>(std::move(domain));
}

}  // namespace rdmapool
