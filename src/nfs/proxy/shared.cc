#include "nfs/proxy/shared.h"

#include <algorithm>

namespace nfs::proxy {
namespace {

std::string connection_name(const io::Address& from, const io::Address& to) {
  return from.text() + ' ' + to.text();
}

}  // namespace

Shared::Shared(Settings settings)
    : settings_(std::move(settings)), policy_(std::make_shared<Policy>(settings_.policy)) {}

void Shared::set_policy(Policy policy) {
  const std::lock_guard lock(mutex_);
  policy_ = std::make_shared<Policy>(std::move(policy));
  policy_edition_.fetch_add(1, std::memory_order_release);
}

std::shared_ptr<const Policy> Shared::policy() const {
  const std::lock_guard lock(mutex_);
  return policy_;
}

Counters& Shared::add_counters() {
  const std::lock_guard lock(mutex_);
  return counters_.emplace_back();
}

Stats Shared::stats() const {
  const std::lock_guard lock(mutex_);
  Stats sum;
  for (const Counters& worker : counters_) {
    sum.connections += worker.connections.get();
    sum.calls_in_flight += worker.calls_in_flight.get();
    sum.connects += worker.connects.get();
    sum.connect_failures += worker.connect_failures.get();
    sum.connections_lost += worker.connections_lost.get();
    sum.forwarded_calls += worker.forwarded_calls.get();
    sum.replies += worker.replies.get();
    sum.drained_replies += worker.drained_replies.get();
    sum.dropped_replies += worker.dropped_replies.get();
    sum.refused_calls += worker.refused_calls.get();
    sum.squashed_calls += worker.squashed_calls.get();
    sum.callbacks += worker.callbacks.get();
    sum.callback_replies += worker.callback_replies.get();
    sum.pooled_reply_bytes += worker.pooled_reply_bytes.get();
    sum.copied_reply_bytes += worker.copied_reply_bytes.get();
  }
  return sum;
}

void Shared::prefer(const io::Address& address) {
  const std::lock_guard lock(mutex_);
  last_used_ = address;
  last_used_works_ = true;
}

void Shared::pass_over(const io::Address& address) {
  const std::lock_guard lock(mutex_);
  if (last_used_ == address) last_used_works_ = false;
}

std::vector<io::Address> Shared::in_turn(std::vector<io::Address> addresses) const {
  const std::lock_guard lock(mutex_);
  if (!last_used_) return addresses;
  if (addresses.empty()) return {*last_used_};
  const auto last = std::find(addresses.begin(), addresses.end(), *last_used_);
  if (last != addresses.end()) {
    std::rotate(addresses.begin(), last_used_works_ ? last : last + 1, addresses.end());
  }
  return addresses;
}

void Shared::add_own(const io::Address& from, const io::Address& to) {
  const std::lock_guard lock(mutex_);
  own_connections_.insert(connection_name(from, to));
}

void Shared::remove_own(const io::Address& from, const io::Address& to) {
  const std::lock_guard lock(mutex_);
  own_connections_.erase(connection_name(from, to));
}

bool Shared::is_own(const io::Address& from, const io::Address& to) const {
  const std::lock_guard lock(mutex_);
  return own_connections_.contains(connection_name(from, to));
}

}  // namespace nfs::proxy
