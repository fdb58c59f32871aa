#include "rpc/gss/service.h"

#include <algorithm>
#include <thread>

#include "rpc/gss/authenticator.h"

namespace rpc::gss {
namespace {

constexpr auto kUserLifetime = std::chrono::seconds(60);

}  // namespace

Service::Service(std::string keytab, UserCache::LookUp look_up_user)
    : keytab_(std::move(keytab)),
      users_(std::move(look_up_user), kUserCacheBytes, kUserLifetime),
      cipher_threads_(
          std::clamp<size_t>(std::thread::hardware_concurrency(), 1, kMaxCipherThreads)) {}

std::unique_ptr<Authenticator> Service::make_authenticator() {
  return std::make_unique<GssAuthenticator>(*this);
}

void Service::set_keytab(std::string keytab) {
  const std::lock_guard lock(mutex_);
  keytab_ = std::move(keytab);
}

std::string Service::keytab() {
  const std::lock_guard lock(mutex_);
  return keytab_;
}

Stats Service::stats() {
  Stats stats{contexts_.count_live(),
              created_contexts_,
              contexts_.evictions(),
              refused_tickets_,
              stale_calls_,
              bad_checksums_,
              replays_};
  std::ranges::copy(calls_, stats.calls.begin());
  return stats;
}

}  // namespace rpc::gss
