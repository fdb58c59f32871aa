// One worker's side of the RPC server: its programs, connections and counters.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "rpc/dispatch/counters.h"
#include "rpc/dispatch/program.h"
#include "rpc/dispatch/reply_cache.h"

namespace rpc {

// Whether a host is in any client list. Called on any loop. Hosts that are not get no RDMA
// connection, and over TCP only enough of one to be told that they are refused.
using Admission = std::function<bool(const io::Address& peer, const io::Address& local)>;

struct EndpointSettings {
  // For each TCP connection; RDMA has credits.
  size_t max_calls_in_flight = 128;
  size_t max_connections = 4096;
  // A connection that holds memory and moves no data for this long is closed.
  io::Duration stall_timeout = std::chrono::seconds(20);
  // RDMA has no keep-alive, so a connection that is silent for this long, or up to twice that, is
  // closed. Linux closes its own after five minutes.
  io::Duration rdma_idle_timeout = std::chrono::minutes(6);
  Admission admits;  // Unset: everybody.
};

// While it has work, and until the pool has nothing left to release, it also drives the pool's
// timer; an idle endpoint never wakes.
//
// Threads: only the loop that made it, except loop() and reading counters.
// Ownership: await shut_down() before destroying it. What it is given must outlive it.
class Endpoint {
 public:
  struct Served {
    Program* program;
    ProgramInfo info;
    std::vector<ProcedureCounters> procedures;
  };

  Endpoint(Memory& memory, ReplyCache& reply_cache, EndpointSettings settings);

  // Only before the first connection.
  void add(Program& program);

  // Takes no more calls, gives those in flight `patience` to be answered, closes every
  // connection, and returns when all are gone.
  io::Task<> shut_down(io::Duration patience);

  // Closes the connections of hosts that `admits` no longer lets in.
  void close_unadmitted();

  io::Loop& loop() const { return loop_; }
  Memory& memory() const { return memory_; }
  const EndpointSettings& settings() const { return settings_; }
  Counters& counters() { return counters_; }
  const std::vector<Served>& programs() const { return programs_; }

  // The rest is for transports.

  // Counts a call from its arrival until its reply has left.
  class CallInFlight {
   public:
    explicit CallInFlight(Endpoint& endpoint);
    CallInFlight(const CallInFlight&) = delete;
    ~CallInFlight();

   private:
    Endpoint& endpoint_;
  };

  bool admits(const io::Address& peer, const io::Address& local) const {
    return !settings_.admits || settings_.admits(peer, local);
  }
  // The last quarter of the connections, and of the queues' memory, is for hosts that have few.
  bool has_room_for(const io::Address& peer, Transport transport) const;
  bool is_draining() const { return draining_; }

  // Takes call.message, a call or a reply. True if call.reply is then to be sent.
  io::Task<bool> serve(Call& call);

 private:
  friend class Connection;

  void on_created(Connection& connection);
  void on_closed(Connection& connection);
  void on_destroyed(Connection& connection);

  io::Task<Status> run(Call& call, Served& served);
  Served* find(const Procedure& procedure, VersionRange& supported);
  void close_if(const std::function<bool(Connection&)>& condition, std::string_view reason);
  TransportCounters* counters_of(const Connection& connection);
  void note_activity();
  void tick_pool();

  io::Loop& loop_ = io::Loop::current();
  Memory& memory_;
  ReplyCache& reply_cache_;
  const EndpointSettings settings_;
  std::vector<Served> programs_;
  Counters counters_;

  io::List<Connection> connections_;
  size_t connection_count_ = 0;
  size_t calls_in_flight_ = 0;
  bool draining_ = false;
  io::Condition progress_;

  io::Timer pool_timer_;
  bool active_since_tick_ = false;
};

}  // namespace rpc
