#include "nfs/v4/clients/session.h"

#include <algorithm>

namespace nfs::v4 {
namespace {

constexpr size_t kMaxBoundConnections = 64;
constexpr size_t kSessionBytes = 4096;  // Besides its slots.

}  // namespace

size_t Session::bytes_for(const ChannelLimits& fore) {
  return kSessionBytes + fore.slots * (sizeof(Slot) + fore.cached_reply_bytes);
}

Session::Session(const SessionTerms& settled, CallbackTerms callback, Allowance::Charge charge)
    : terms(settled),
      callback_terms(std::move(callback)),
      charge_(std::move(charge)),
      slots_(terms.fore.slots),
      cache_(std::make_unique_for_overwrite<std::byte[]>(slots_.size() *
                                                         terms.fore.cached_reply_bytes)) {}

Session::Arrival Session::begin(uint32_t slot, uint32_t sequence, const Fingerprint& fingerprint) {
  Slot& at = slots_[slot];
  const bool is_next = sequence == at.sequence + 1;
  if (!is_next && (sequence != at.sequence || !at.fingerprint)) return Arrival::kMisordered;
  if (at.is_busy) return Arrival::kSlotIsBusy;
  if (!is_next) return fingerprint == at.fingerprint ? Arrival::kRepeat : Arrival::kFalseRepeat;
  at = {.sequence = sequence, .fingerprint = fingerprint, .is_busy = true};
  return Arrival::kNew;
}

void Session::finish(uint32_t slot, const rpc::Message* reply) {
  Slot& at = slots_[slot];
  at.is_busy = false;
  waiters_.answer_all();
  if (reply == nullptr || reply->whole_size() > terms.fore.cached_reply_bytes) return;
  reply->for_each_run([&](rpc::Bytes run, const rdmapool::Slice* /*memory*/) {
    std::copy(run.begin(), run.end(), cache_of(slot) + at.kept_bytes);
    at.kept_bytes += static_cast<uint32_t>(run.size());
  });
}

rpc::Bytes Session::kept_reply(uint32_t slot) const {
  return {cache_of(slot), slots_[slot].kept_bytes};
}

void Session::bind(rpc::ConnectionId connection) {
  if (is_bound(connection)) return;
  if (connections_.size() == kMaxBoundConnections) connections_.erase(connections_.begin());
  connections_.push_back(connection);
}

bool Session::is_bound(rpc::ConnectionId connection) const {
  return std::find(connections_.rbegin(), connections_.rend(), connection) != connections_.rend();
}

void Session::bind_backchannel(rpc::Connection& connection) {
  unbind_backchannel(connection.id());
  if (backchannels_.size() == kMaxBoundConnections) backchannels_.erase(backchannels_.begin());
  had_backchannel_ = true;
  if (!connection.is_closed()) backchannels_.emplace_back(connection.id(), connection.callbacks());
}

void Session::unbind_backchannel(rpc::ConnectionId connection) {
  std::erase_if(backchannels_, [&](const auto& bound) { return bound.first == connection; });
}

std::shared_ptr<rpc::CallbackChannel> Session::backchannel() const {
  if (backchannels_.empty() || !callback_terms.is_usable || has_callback_fault) return nullptr;
  return backchannels_.back().second;
}

}  // namespace nfs::v4
