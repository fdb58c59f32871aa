// The upstream connection of one client connection.
#pragma once

#include "nfs/proxy/backchannel.h"
#include "nfs/proxy/dialer.h"
#include "nfs/proxy/reply_reader.h"

namespace nfs::proxy {

// Each client connection has its own, so XIDs need no translation and the backchannel has one
// destination. It never reconnects, and resends only for a client that has. When it is lost it
// closes its client's connection, and the client recovers as it would with no proxy between: it
// alone knows what is safe to send again, and that a session must be bound to the new connection.
//
// Threads: only the client's loop.
// Ownership: shared. It holds itself until it has ended, and its client's connection throughout.
class UpstreamConnection : public std::enable_shared_from_this<UpstreamConnection> {
 public:
  UpstreamConnection(Upstream& upstream, Counters& counters, Protocol protocol,
                     rpc::Connection& client);
  ~UpstreamConnection();

  // Connects, and reads until it ends. Then calls `on_ended`.
  io::Detached run(std::function<void(UpstreamConnection&)> on_ended);
  bool is_ending() const { return state_ == State::kEnding; }

  // Sends `message` in place of the call's own, and puts the answer in call.reply.
  io::Task<rpc::Status> forward(rpc::Call& call, const rpc::Message& message, const CallPlan& plan);

  // False if it has ended instead.
  io::Task<bool> until_open();
  bool awaits(uint32_t xid) { return find(xid) != nullptr; }

  // Goes on reading, for a limited time, while replies are due to the reply cache.
  void on_client_closed();

 private:
  enum class State { kConnecting, kOpen, kEnding };
  struct Channel;
  struct Exchange;

  io::Task<rpc::Status> exchange(rpc::Call& call, const rpc::Message& message, CallPlan plan);
  io::Task<io::Errno> read_records();
  io::Task<io::SysResult<void>> read_reply(uint32_t xid);
  io::Task<io::SysResult<void>> read_callback(uint32_t xid);
  io::Detached relay_callback(Record callback);
  io::Detached send_callback_reply(Record record);
  Exchange* find(uint32_t xid);
  bool owes_reply_cache();
  void resend_for_absent_client();
  void tick();
  void lose(const std::string& reason);
  void end();

  Upstream& upstream_;
  Counters& counters_;
  const Protocol protocol_;
  const std::shared_ptr<rpc::Connection> client_;
  State state_ = State::kConnecting;
  io::Condition state_changed_;
  Dialer dialer_;
  std::unique_ptr<Channel> channel_;

  size_t calls_ = 0;               // In forward().
  io::List<Exchange> unanswered_;  // Oldest first. Only the reading task takes them out.
  size_t unsent_callback_replies_ = 0;
  bool has_answered_ = false;
  rpc::Status status_unless_open_ = rpc::Status::kDisconnect;

  // Time as counted by a timer that runs while calls are unanswered, to spare each a clock reading.
  const io::Duration tick_interval_;
  io::Timer ticker_;
  io::Duration busy_time_{};
  io::Duration drain_deadline_ = io::kForever;
};

}  // namespace nfs::proxy
