// The groups of users, from the server's own user database: the manage_gids option.
#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "io/blocking_pool.h"
#include "io/waiter_queue.h"
#include "nfs/access/export_policy.h"

namespace nfs::local {

// For one export, since the lists are squashed. Thread-safe.
class GroupCache {
 public:
  using Groups = std::shared_ptr<const std::vector<uint32_t>>;

  // For the look-ups of all exports. A name service that hangs takes no others.
  static constexpr size_t kMaxThreads = 8;

  explicit GroupCache(const access::IdentityMap& map) : map_(map) {}

  // Never blocks. Null if fetch() is due.
  Groups find(uint32_t uid);
  // An unknown user has no groups. Null if the database fails and never answered. Calls for one
  // user, from any loop, share one look-up and so one thread.
  io::Task<Groups> fetch(uint32_t uid, io::BlockingPool& threads = io::Loop::current().blocking());

 private:
  struct Known {
    Groups groups;
    io::Clock::time_point expiry;
  };

  bool join(uint32_t uid, io::Waiter<Groups>& waiter);
  Groups ask_database(uint32_t uid);
  void answer_waiters(uint32_t uid, const Groups& groups);

  const access::IdentityMap map_;
  std::mutex mutex_;
  std::unordered_map<uint32_t, Known> users_;
  std::unordered_map<uint32_t, io::WaiterQueue<Groups>>
      running_;  // Look-ups, and who waits for each.
};

}  // namespace nfs::local
