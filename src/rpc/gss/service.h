// RPCSEC_GSS with Kerberos 5 (RFC 2203). docs/internals/kerberos.md describes it.
#pragma once

#include <string>
#include <vector>

#include "io/look_up_cache.h"
#include "rpc/auth/authenticator.h"
#include "rpc/gss/context_table.h"

namespace rpc::gss {

// Who a principal is on this machine.
struct LocalUser {
  size_t bytes() const { return groups.size() * sizeof(uint32_t); }

  bool is_anonymous = true;
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::vector<uint32_t> groups;
};

using UserCache = io::LookUpCache<std::string, LocalUser>;

struct Stats {
  uint64_t contexts = 0;
  uint64_t created_contexts = 0;
  uint64_t evicted_contexts = 0;
  uint64_t refused_tickets = 0;
  uint64_t stale_calls = 0;
  uint64_t bad_checksums = 0;
  uint64_t replays = 0;
  std::array<uint64_t, kSecurityNames.size()> calls{};  // By Security.
};

// What all workers share.
//
// Threads: any.
// Ownership: it must outlive its authenticators, and they their calls.
class Service {
 public:
  static constexpr size_t kUserCacheBytes = 16 << 20;
  // Each kind of work has threads of its own, so that a name service that hangs stops no other.
  static constexpr size_t kTicketThreads = 2;
  static constexpr size_t kUserThreads = 4;
  static constexpr size_t kMaxCipherThreads = 64;
  static constexpr size_t kMostThreads = kTicketThreads + kUserThreads + kMaxCipherThreads;
  static constexpr size_t kMostBytes =
      ContextTable::kMaxContexts * ContextTable::kContextBytes + kUserCacheBytes;

  Service(std::string keytab, UserCache::LookUp look_up_user);

  // For one worker's loop, and calls that are rpc::Call. Under krb5p it encrypts a reply's bulk
  // items in place, so they must not be shared with a cache.
  std::unique_ptr<Authenticator> make_authenticator();

  // Contexts that have been set up go on.
  void set_keytab(std::string keytab);
  Stats stats();

 private:
  friend class GssAuthenticator;
  using Count = std::atomic<uint64_t>;

  std::string keytab();

  std::mutex mutex_;
  std::string keytab_;
  ContextTable contexts_;
  UserCache users_;
  Count created_contexts_ = 0;
  Count refused_tickets_ = 0;
  Count stale_calls_ = 0;
  Count bad_checksums_ = 0;
  Count replays_ = 0;
  std::array<Count, kSecurityNames.size()> calls_{};
  io::BlockingPool ticket_threads_{kTicketThreads};
  io::BlockingPool user_threads_{kUserThreads};
  io::BlockingPool cipher_threads_;
};

}  // namespace rpc::gss
