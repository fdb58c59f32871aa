#include "rpc/rdma/relaxed_ordering.h"

namespace rpc::rdma {
namespace {

class RelaxingRegistrar final : public rdmapool::Registrar {
 public:
  explicit RelaxingRegistrar(std::shared_ptr<Registrar> plain) : plain_(std::move(plain)) {}

  rdmapool::Result<rdmapool::Registration> register_region(std::span<std::byte> memory,
                                                           rdmapool::Access access) override {
    if (is_refused_) return plain_->register_region(memory, access);
    auto relaxed = plain_->register_region(memory, access | rdmapool::Access::kRelaxedOrdering);
    if (relaxed || relaxed.error().code() == ENOMEM) return relaxed;
    auto ordered = plain_->register_region(memory, access);
    is_refused_ = ordered.ok();
    return ordered;
  }

  bool deregister_region(const rdmapool::Registration& registration) noexcept override {
    return plain_->deregister_region(registration);
  }

  rdmapool::Result<void> supports(rdmapool::Access access) const override {
    return plain_->supports(access);
  }

  unsigned lock_charges() const noexcept override { return plain_->lock_charges(); }

 private:
  const std::shared_ptr<Registrar> plain_;
  bool is_refused_ = false;
};

}  // namespace

std::shared_ptr<rdmapool::Registrar> with_relaxed_ordering(
    std::shared_ptr<rdmapool::Registrar> registrar) {
  return std::make_shared<RelaxingRegistrar>(std::move(registrar));
}

}  // namespace rpc::rdma
