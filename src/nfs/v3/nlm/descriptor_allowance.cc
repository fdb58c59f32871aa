#include "nfs/v3/nlm/descriptor_allowance.h"

namespace nfs::v3::nlm {
namespace {

io::Task<bool> take_one(rpc::Allowance& allowance, rpc::Cancellation& cancellation,
                        io::Clock::time_point deadline) {
  if (allowance.try_charge(1)) co_return true;
  rpc::Allowance::Turn turn(allowance);
  const io::Duration left = std::max(deadline - io::Clock::now(), io::Duration::zero());
  const bool charged = co_await turn.charge(1, cancellation, left);
  co_return charged;
}

}  // namespace

DescriptorAllowance::Charge::Charge(DescriptorAllowance& allowance, const io::Host& host)
    : allowance_(allowance) {
  const std::lock_guard lock(allowance_.mutex_);
  host_ = allowance_.hosts_.try_emplace(host, allowance_.host_limit_).first;
  ++host_->second.calls;
}

DescriptorAllowance::Charge::~Charge() {
  if (is_taken_) allowance_.all_.refund(1);
  if (is_within_share_) host_->second.held.refund(1);
  const std::lock_guard lock(allowance_.mutex_);
  if (--host_->second.calls == 0) allowance_.hosts_.erase(host_);
}

io::Task<bool> DescriptorAllowance::Charge::take(rpc::Cancellation& cancellation,
                                                 io::Duration patience) {
  const auto deadline = io::Clock::now() + patience;
  is_within_share_ = co_await take_one(host_->second.held, cancellation, deadline);
  if (is_within_share_) is_taken_ = co_await take_one(allowance_.all_, cancellation, deadline);
  co_return is_taken_;
}

}  // namespace nfs::v3::nlm
