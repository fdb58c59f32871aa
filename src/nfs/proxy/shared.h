// What all workers of a proxy share.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <set>

#include "io/counter.h"
#include "nfs/proxy/proxy.h"

namespace nfs::proxy {

// One worker's share of Stats.
struct Counters {
  io::Counter connections;
  io::Counter calls_in_flight;
  io::Counter connects;
  io::Counter connect_failures;
  io::Counter connections_lost;
  io::Counter forwarded_calls;
  io::Counter replies;
  io::Counter drained_replies;
  io::Counter dropped_replies;
  io::Counter refused_calls;
  io::Counter squashed_calls;
  io::Counter callbacks;
  io::Counter callback_replies;
  io::Counter pooled_reply_bytes;
  io::Counter copied_reply_bytes;
};

// Thread-safe.
class Shared {
 public:
  explicit Shared(Settings settings);

  // Its policy is the one at the start.
  const Settings& settings() const { return settings_; }

  void set_policy(Policy policy);
  std::shared_ptr<const Policy> policy() const;
  // Changes with each set_policy(), so that a worker can keep the policy without a lock.
  uint64_t policy_edition() const { return policy_edition_.load(std::memory_order_acquire); }

  // They last as long as this does.
  Counters& add_counters();
  Stats stats() const;

  // All connections keep to one address while it works, because a client's state may live there.
  void prefer(const io::Address& address);
  void pass_over(const io::Address& address);
  // Rotates `addresses` to start where the next attempt should. If there are none, as when DNS is
  // down, it gives the one last used.
  std::vector<io::Address> in_turn(std::vector<io::Address> addresses) const;

  // The proxy's own connections, to notice an upstream address that leads back to it.
  void add_own(const io::Address& from, const io::Address& to);
  void remove_own(const io::Address& from, const io::Address& to);
  bool is_own(const io::Address& from, const io::Address& to) const;

 private:
  const Settings settings_;
  std::atomic<uint64_t> policy_edition_ = 1;

  mutable std::mutex mutex_;
  std::shared_ptr<const Policy> policy_;
  std::deque<Counters> counters_;
  std::optional<io::Address> last_used_;
  bool last_used_works_ = false;
  std::set<std::string> own_connections_;
};

}  // namespace nfs::proxy
