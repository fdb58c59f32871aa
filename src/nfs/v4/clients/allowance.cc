#include "nfs/v4/clients/allowance.h"

namespace nfs::v4 {
namespace {

Amount operator+(const Amount& left, const Amount& right) {
  return {left.bytes + right.bytes, left.opens + right.opens, left.delegations + right.delegations};
}

Amount operator-(const Amount& left, const Amount& right) {
  return {left.bytes - right.bytes, left.opens - right.opens, left.delegations - right.delegations};
}

bool fits_in(const Amount& amount, const Amount& limit) {
  return amount.bytes <= limit.bytes && amount.opens <= limit.opens &&
         amount.delegations <= limit.delegations;
}

}  // namespace

std::optional<Allowance::Charge> Allowance::take(const io::Host& host, const Amount& amount) {
  const std::lock_guard lock(mutex_);
  const Amount held = held_by(host) + amount;
  if (!fits_in(held, share()) || !fits_in(used_ + amount, total_)) return std::nullopt;
  held_[host] = held;
  used_ = used_ + amount;
  return Charge(*this, host, amount);
}

bool Allowance::is_past_share(const io::Host& host, const Amount& amount) const {
  const std::lock_guard lock(mutex_);
  return !fits_in(held_by(host) + amount, share());
}

bool Allowance::is_scarce(const io::Host& host) const {
  const std::lock_guard lock(mutex_);
  return used_.bytes > total_.bytes / 2 || held_by(host).bytes > share().bytes / 2;
}

Amount Allowance::used() const {
  const std::lock_guard lock(mutex_);
  return used_;
}

Amount Allowance::held_by(const io::Host& host) const {
  const auto found = held_.find(host);
  return found == held_.end() ? Amount() : found->second;
}

void Allowance::refund(const io::Host& host, const Amount& amount) {
  const std::lock_guard lock(mutex_);
  used_ = used_ - amount;
  Amount& held = held_[host];
  held = held - amount;
  if (held.bytes == 0) held_.erase(host);
}

}  // namespace nfs::v4
