// Carries an NFSv4.1 upstream's calls to its client, and the answers back (RFC 8167).
#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "io/watchers.h"
#include "nfs/proxy/shared.h"
#include "rpc/dispatch/connection.h"

namespace nfs::proxy {

// CREATE_SESSION passes unchanged, so the client itself tells the upstream how large a callback
// may be. It may offer more slots than the RDMA transport has receives for answers, so callbacks
// beyond those wait here.
//
// Threads: only the client's loop.
class Backchannel {
 public:
  using Record = std::vector<std::byte>;

  static constexpr size_t kMaxRecordBytes = 64 << 10;
  static constexpr size_t kMaxWaiting = 64;

  // `send_upstream` is called once at most for each callback.
  Backchannel(rpc::Connection& client, Counters& counters,
              std::function<void(Record)> send_upstream);

  // Both take a whole message, with at least its XID.
  void on_upstream_call(rpc::Bytes call);
  void on_client_reply(rpc::Bytes reply);
  // Tells the upstream that a callback cannot be delivered, so that it need not wait.
  void refuse(uint32_t xid);

 private:
  struct Unanswered {
    uint32_t xid;
    io::Clock::time_point given_up_at;
  };

  void send_waiting();

  rpc::Connection& client_;
  Counters& counters_;
  const std::function<void(Record)> send_upstream_;
  const size_t max_unanswered_;
  std::deque<Record> waiting_;
  std::vector<Unanswered> unanswered_;
  io::Timer retry_;
};

}  // namespace nfs::proxy
