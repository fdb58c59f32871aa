#include <rdmapool/registrar.h>
#include <rdmapool/verbs.h>

#include <cerrno>

namespace rdmapool {
namespace {

class VerbsRegistrar final : public Registrar {
 public:
  explicit VerbsRegistrar(std::shared_ptr<ProtectionDomain> domain) : domain_(std::move(domain)) {}

  Result<Registration> register_region(std::span<std::byte> memory, Access access) override {
    auto region = MemoryRegion::create(domain_, memory, access);
    if (!region) return region.error();
    const Keys keys = (*region)->keys();
    return Registration{keys, new Handle(std::move(*region))};
  }

  void deregister_region(const Registration& registration) noexcept override {
    delete static_cast<Handle*>(registration.handle);
  }

  Result<void> supports(Access access) const override {
    if (!domain_) return Error::fixed(EINVAL, "the protection domain is null; allocate one");
    return domain_->supports(access);
  }

 private:
  using Handle = std::shared_ptr<MemoryRegion>;

  std::shared_ptr<ProtectionDomain> domain_;
};

}  // namespace

std::shared_ptr<Registrar> make_verbs_registrar(std::shared_ptr<ProtectionDomain> domain) {
  return std::make_shared<VerbsRegistrar>(std::move(domain));
}

}  // namespace rdmapool
