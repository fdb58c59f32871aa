// Tells a waiting client that it has its lock.
#pragma once

#include <map>

#include "io/counter.h"
#include "io/wakeup.h"
#include "nfs/state/lock_keeper.h"
#include "nfs/v3/nlm/callback.h"
#include "nfs/v3/nlm/protocol.h"

namespace nfs::v3::nlm {

// It keeps trying for as long as the table has the offer. The lock is taken back only when the
// client has certainly not accepted it.
//
// Threads: only the loop that made it, but any may read its counts.
// Ownership: await stop() before destroying it. `locks` must outlive it.
class Granter {
 public:
  Granter(state::LockKeeper& locks, uint16_t portmap_port)
      : locks_(locks), portmap_port_(portmap_port) {}

  // `waited` is the LOCK that was answered with kBlocked.
  io::Detached deliver(state::WaitId id, Route route, LockArguments waited);
  void on_result(const io::Address& peer, const std::string& cookie, LockStatus status);
  io::Task<> stop();

  uint64_t accepted() const { return accepted_.get(); }
  uint64_t failures() const { return failures_.get(); }

 private:
  struct Delivery : io::ListNode {
    state::WaitId id{};
    Route route;
    LockArguments message;
    size_t times_sent = 0;
    bool is_settled = false;  // The table may not know yet.
    bool has_turn = false;
    io::Wakeup wakeup;
  };

  // The deliveries to one client that are under way, and those that wait for them.
  struct Attempts {
    size_t running = 0;
    io::List<Delivery> waiting;
    size_t arrivals_until_pruning = 0;
  };

  bool is_due(const Delivery& delivery) const;
  void join_line(Attempts& attempts, Delivery& delivery);
  void pass_turn_on(const io::Host& client);
  io::Task<io::Result<void>> attempt_in_turn(Delivery& delivery);
  io::Task<io::Result<void>> attempt(Delivery& delivery);
  void settle(Delivery& delivery, LockStatus status);

  state::LockKeeper& locks_;
  const uint16_t portmap_port_;
  rpc::Interrupter interrupter_;
  std::map<std::string, Delivery*> deliveries_;  // By cookie.
  std::map<io::Host, Attempts> attempts_;
  io::Condition delivery_ended_;
  io::Counter accepted_;
  io::Counter failures_;
};

}  // namespace nfs::v3::nlm
