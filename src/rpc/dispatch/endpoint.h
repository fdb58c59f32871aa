// One worker's side of the RPC server, as its transports and its owner see it.
#pragma once

#include <atomic>

#include "io/hang_ups.h"
#include "rpc/dispatch/connection_registry.h"
#include "rpc/dispatch/counters.h"
#include "rpc/dispatch/dispatcher.h"
#include "rpc/dispatch/service_table.h"

namespace rpc {

struct EndpointSettings {
  // For each TCP connection; RDMA has credits.
  size_t max_calls_in_flight = 128;
  size_t max_connections = 4096;
  DescriptorShare descriptor_share;
  // A connection that holds memory and moves no data for this long is closed.
  io::Duration stall_timeout = std::chrono::seconds(20);
  // RDMA has no keep-alive, so a connection that is silent for this long, or up to twice that, is
  // closed. Linux closes its own after five minutes.
  io::Duration rdma_idle_timeout = std::chrono::minutes(6);
  Admission admits;  // At addresses that no service has. Unset: everybody.
  std::shared_ptr<LoadTable> load_table = std::make_shared<LoadTable>();  // Of all workers.
};

// It only joins its parts: a table of services, a dispatcher, and a registry of connections.
//
// Threads: only the loop that made it, except loop(), admits(), arriving_sockets() and reading
// counters. Ownership: await shut_down() before destroying it. What it is given must outlive it.
class Endpoint {
 public:
  Endpoint(Memory& memory, ReplyCache& reply_cache, EndpointSettings settings)
      : memory_(memory),
        settings_(std::move(settings)),
        services_(settings_.admits),
        load_(settings_.load_table),
        dispatcher_(reply_cache, counters_, load_),
        connections_(memory, settings_.max_connections, settings_.descriptor_share) {}

  // After a change, call close_unadmitted().
  ServiceTable& services() { return services_; }
  // The same as services().add(), for programs that outlive the endpoint's last connection.
  ServiceId add_service(ProgramSet& programs, std::vector<io::Address> addresses = {},
                        Admission admission = {}, Admission awaits_name = {}) {
    return services_.add({{std::shared_ptr<void>(), &programs},
                          std::move(addresses),
                          std::move(admission),
                          std::move(awaits_name)});
  }
  // A single program, at the addresses that no service has.
  void add(Program& program) { services_.add_to_first(program); }

  io::Task<> shut_down(io::Duration patience) { return connections_.drain(patience); }
  // Closes the connections of hosts that their service no longer lets in, and those whose address
  // now leads to another service.
  void close_unadmitted() {
    connections_.close_if(
        [this](Connection& open) { return &open.service() != &services_.at(open.local()); },
        "its address no longer leads to the same service");
    connections_.close_if([this](Connection& open) { return !admits(open.peer(), open.local()); },
                          "its host is no longer in a client list");
  }

  io::Loop& loop() const { return loop_; }
  Memory& memory() const { return memory_; }
  const EndpointSettings& settings() const { return settings_; }
  Counters& counters() { return counters_; }
  LoadMeter& load() { return load_; }
  std::vector<const ProgramCounters*> program_counters() const { return services_.counters(); }

  // The rest is for transports.

  // Counts a call from its arrival until its reply has left.
  class CallInFlight {
   public:
    explicit CallInFlight(Endpoint& endpoint) : connections_(endpoint.connections_) {
      connections_.on_call_begun();
    }
    CallInFlight(const CallInFlight&) = delete;
    ~CallInFlight() { connections_.on_call_ended(); }

   private:
    ConnectionRegistry& connections_;
  };

  bool admits(const io::Address& peer, const io::Address& local) const {
    return services_.admits(peer, local);
  }
  bool has_room_for_stranger() const { return connections_.has_room_for_stranger(); }
  void on_stranger_came() { connections_.on_stranger_came(); }
  void on_stranger_left() { connections_.on_stranger_left(); }
  // Ask this first, and again until it is false. Any thread may.
  bool awaits_name(const io::Address& peer, const io::Address& local) const {
    return services_.awaits_name(peer, local);
  }
  bool has_room_for(const io::Address& peer, Transport transport) const {
    return connections_.has_room_for(peer, transport);
  }
  bool is_draining() const { return connections_.is_draining(); }
  // Those that a listener has accepted, and that this loop has yet to take or refuse.
  std::atomic<size_t>& arriving_sockets() { return arriving_sockets_; }
  io::HangUps& hang_ups() { return hang_ups_; }

  io::Task<bool> serve(Call& call) { return dispatcher_.serve(call); }

 private:
  friend class Connection;

  io::Loop& loop_ = io::Loop::current();
  Memory& memory_;
  const EndpointSettings settings_;
  Counters counters_;
  ServiceTable services_;
  LoadMeter load_;
  Dispatcher dispatcher_;
  ConnectionRegistry connections_;
  std::atomic<size_t> arriving_sockets_ = 0;
  io::HangUps hang_ups_;
};

}  // namespace rpc
