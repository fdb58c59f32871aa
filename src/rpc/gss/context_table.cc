#include "rpc/gss/context_table.h"

#include <sodium.h>

#include <algorithm>

namespace rpc::gss {
namespace {

ContextHandle random_handle() {
  ContextHandle handle;
  randombytes_buf(handle.data(), handle.size());
  return handle;
}

PrincipalId id_of(std::string_view principal) {
  std::array<std::byte, sizeof(PrincipalId)> digest;
  crypto_generichash(reinterpret_cast<unsigned char*>(digest.data()), digest.size(),
                     reinterpret_cast<const unsigned char*>(principal.data()), principal.size(),
                     nullptr, 0);
  XdrReader in(digest);
  return {in.u64(), in.u64()};
}

}  // namespace

Context::Context(std::string principal_name, std::unique_ptr<Tokens> its_tokens,
                 io::Clock::time_point its_expiry)
    : handle(random_handle()),
      principal(std::move(principal_name)),
      principal_id(id_of(principal)),
      tokens(std::move(its_tokens)),
      expiry(its_expiry) {}

void ContextTable::add(std::shared_ptr<Context> context, const io::Host& host) {
  const ContextHandle handle = context->handle;
  const std::lock_guard lock(mutex_);
  erase_expired();
  const auto owner = by_owner_.try_emplace({context->principal_id, host}).first;
  Handles& owners = owner->second;
  const auto in_expiries = by_expiry_.emplace(context->expiry, handle);
  entries_.emplace(handle, Entry{std::move(context), all_.insert(all_.end(), handle), owner,
                                 owners.insert(owners.end(), handle), in_expiries});

  const bool is_past_share = owners.size() > kMaxOfPrincipalAtHost;
  if (!is_past_share && all_.size() <= max_contexts_) return;
  erase(is_past_share ? owners.front() : all_.front());
  ++evictions_;
}

std::shared_ptr<Context> ContextTable::find(Bytes handle) {
  ContextHandle key;
  if (handle.size() != key.size()) return nullptr;
  std::ranges::copy(handle, key.begin());
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(key);
  if (found == entries_.end()) return nullptr;
  const Entry& entry = found->second;
  Handles& owners = entry.owner->second;
  all_.splice(all_.end(), all_, entry.in_all);
  owners.splice(owners.end(), owners, entry.in_owners);
  return entry.context;
}

void ContextTable::remove(const Context& context) {
  const std::lock_guard lock(mutex_);
  erase(context.handle);
}

size_t ContextTable::count_live() {
  const std::lock_guard lock(mutex_);
  erase_expired();
  return entries_.size();
}

void ContextTable::erase(ContextHandle handle) {
  const auto found = entries_.find(handle);
  if (found == entries_.end()) return;
  const Entry& entry = found->second;
  all_.erase(entry.in_all);
  by_expiry_.erase(entry.in_expiries);
  entry.owner->second.erase(entry.in_owners);
  if (entry.owner->second.empty()) by_owner_.erase(entry.owner);
  entries_.erase(found);
}

void ContextTable::erase_expired() {
  const auto now = io::Clock::now();
  while (!by_expiry_.empty() && by_expiry_.begin()->first <= now) erase(by_expiry_.begin()->second);
}

}  // namespace rpc::gss
