// Tells a waiting client that it has its lock.
#pragma once

#include <map>

#include "io/counter.h"
#include "io/wakeup.h"
#include "nfs/state/lock_table.h"
#include "nfs/v3/nlm/callback.h"
#include "nfs/v3/nlm/protocol.h"

namespace nfs::v3::nlm {

// It keeps trying for as long as the table has the offer. The lock is taken back only when the
// client has certainly not accepted it.
//
// Threads: only the loop that made it, but any may read its counts.
// Ownership: await stop() before destroying it. `table` must outlive it.
class Granter {
 public:
  // `on_settled` is called after each change to the table.
  Granter(state::LockTable& table, uint16_t portmap_port, std::function<void()> on_settled)
      : table_(table), portmap_port_(portmap_port), on_settled_(std::move(on_settled)) {}

  // `waited` is the LOCK that was answered with kBlocked.
  io::Detached deliver(state::WaitId id, Route route, LockArguments waited);
  void on_result(const io::Address& peer, const std::string& cookie, LockStatus status);
  io::Task<> stop();

  uint64_t accepted() const { return accepted_.get(); }
  uint64_t failures() const { return failures_.get(); }

 private:
  struct Delivery {
    state::WaitId id;
    Route route;
    LockArguments message;
    size_t times_sent = 0;
    io::Wakeup pause;
  };

  bool is_due(const Delivery& delivery) const;
  bool is_busy(const io::Host& client) const;
  io::Task<io::Result<void>> attempt_in_turn(Delivery& delivery);
  io::Task<io::Result<void>> attempt(Delivery& delivery);
  void settle(Delivery& delivery, LockStatus status);

  state::LockTable& table_;
  const uint16_t portmap_port_;
  const std::function<void()> on_settled_;
  rpc::Interrupter interrupter_;
  std::map<std::string, Delivery*> deliveries_;  // By cookie.
  std::map<io::Host, size_t> attempts_;          // Under way, to each client.
  io::Condition changed_;
  io::Counter accepted_;
  io::Counter failures_;
};

}  // namespace nfs::v3::nlm
