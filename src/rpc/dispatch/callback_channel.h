// Calls from the server to a client, on the client's own connection (RFC 8167).
#pragma once

#include <list>
#include <mutex>
#include <optional>
#include <vector>

#include "io/counter.h"
#include "io/waiter_queue.h"
#include "rpc/wire/message.h"

namespace rpc {

class Connection;

struct CallbackOptions {
  io::Duration timeout = io::kForever;
  io::Counter* sent = nullptr;  // Counts the call when it goes out, on the connection's loop.
};

// The transport takes only a few unanswered calls at a time, so the others wait here in order.
//
// Threads: call() is for a task on any loop. The rest is the connection's.
// Ownership: shared, and it may outlive the connection. Hold it until call() returns.
class CallbackChannel {
 public:
  using Record = std::vector<std::byte>;  // A whole RPC message, from its XID.

  static constexpr size_t kMaxRecordBytes = 64 << 10;
  static constexpr size_t kMaxWaiting = 64;

  explicit CallbackChannel(Connection& connection);

  // Gives the client's reply with the XID of `message`. ENOBUFS: too many wait. EMSGSIZE: the call
  // or its reply is too large. ENOTCONN: the connection has closed. ETIMEDOUT: the timeout passed,
  // or the call was unanswered for so long that it had to make way for another.
  io::Task<io::SysResult<Record>> call(Record message, CallbackOptions options = {});

  void on_reply(Bytes reply);
  void on_closed();

 private:
  struct Answer {
    int error = 0;
    Record reply;
  };

  struct Callback {
    Record message;
    io::Counter* sent = nullptr;
    io::Clock::time_point given_up_at;
    io::WaiterQueue<Answer> caller;  // Empty once it has stopped waiting.
  };

  io::SysResult<void> enqueue(Record message, io::Counter* sent, io::Waiter<Answer>& caller);
  void send_waiting();
  void give_up_on_stale();

  io::Loop& loop_ = io::Loop::current();
  const size_t max_unanswered_;
  io::Callback send_job_{[this] { send_waiting(); }};
  std::optional<io::Timer> retry_;  // Goes with the connection, on its loop.

  std::mutex mutex_;
  Connection* connection_;  // Null once it has closed.
  std::list<Callback> waiting_;
  std::list<Callback> unanswered_;
};

}  // namespace rpc
