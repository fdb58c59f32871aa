// Which name patterns and netgroups each client is in: a cache, filled by threads of its own.
#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "io/task.h"
#include "io/time.h"
#include "io/waiter_queue.h"
#include "nfs/access/name_service.h"

namespace nfs::access {

struct NameTimes {
  // Then it is looked up again, while calls go on with the old answer.
  io::Duration fresh = std::chrono::seconds(60);
  io::Duration fresh_after_failure = std::chrono::seconds(5);
  io::Duration usable = std::chrono::minutes(30);
  // From the start of a look-up, so that a slow one holds up only a client's first calls.
  io::Duration patience = std::chrono::seconds(2);
};

// For one edition of the rules. No function blocks.
//
// Threads: any.
// Ownership: a shared_ptr. Its threads hold one, so nothing waits for a name server to shut down.
class ClientNames : public std::enable_shared_from_this<ClientNames> {
 public:
  using Answer = std::shared_ptr<const NamedClient>;

  static constexpr size_t kMaxThreads = 8;
  static constexpr size_t kMaxClients = 16384;
  static constexpr size_t kMaxQueued = 1024;
  // The source of a datagram can be forged, so those must not fill the queue.
  static constexpr size_t kMaxQueuedInPassing = 32;

  explicit ClientNames(HostGroups groups,
                       std::shared_ptr<const NameService> service = NameService::of_system(),
                       const NameTimes& times = {})
      : groups_(std::move(groups)), service_(std::move(service)), times_(times) {}

  // For the next edition. It has these answers only for last_known(), and for failed look-ups.
  std::shared_ptr<ClientNames> successor(HostGroups groups);

  // Null until a look-up has ended. It starts one if that is due.
  Answer find(const io::Address& peer);
  // Likewise, for a peer that may be nobody, and the answer may be of any age or edition.
  Answer last_known(const io::Address& peer);
  // Until find() has an answer, or patience has run out. The caller keeps this object alive.
  io::Task<> wait_for(io::Address peer);

 private:
  struct Client {
    Answer answer;
    io::Clock::time_point fresh_until;
    io::Clock::time_point usable_until;
    std::optional<io::Clock::time_point> asked;  // While a look-up is queued or running.
    io::WaiterQueue<> waiters;
  };

  Client* refresh(const io::Address& peer, io::Clock::time_point now, size_t max_queued);
  io::Duration join(const io::Address& peer, io::Waiter<>& waiter);
  void make_room();
  void add_thread();
  void work();

  const HostGroups groups_;
  const std::shared_ptr<const NameService> service_;
  const NameTimes times_;
  std::mutex mutex_;
  std::map<io::Host, Client> clients_;
  std::deque<io::Address> queue_;
  size_t threads_ = 0;
};

}  // namespace nfs::access
