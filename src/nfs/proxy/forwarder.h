// One worker's side of the proxy: it checks each call, and hands it to its upstream connection.
#pragma once

#include <array>
#include <unordered_map>

#include "nfs/access/caller.h"
#include "nfs/proxy/read_cache/cached_read.h"
#include "nfs/proxy/upstream_connection.h"

namespace nfs::proxy {

// Threads: only the worker's loop.
// Ownership: every upstream connection has ended once the worker's endpoint has shut down.
class Forwarder {
 public:
  explicit Forwarder(Upstream& upstream)
      : upstream_(upstream), counters_(upstream.counters.add_worker()), policy_(upstream.policy) {}

  io::Task<rpc::Status> forward(rpc::Call& call, Protocol protocol);
  // Whether the policy lets the call in. It logs and counts nothing.
  bool allows(const rpc::Call& call);

  // The upstream connection of `client`, if it has one.
  UpstreamConnection* find(const rpc::Connection& client, Protocol protocol);

 private:
  using ByClient = std::unordered_map<rpc::ConnectionId, std::shared_ptr<UpstreamConnection>>;

  // An admitted call, on its way. These are valid for as long as forward() runs.
  struct Passage {
    rpc::Call& call;
    UpstreamConnection& connection;
    const OutgoingCall& outgoing;
    const bool is_read_only;
    Trust* const trust;  // Null unless cache_trust applies.
    CallPlan plan;
  };

  io::Task<rpc::Status> audit_when_done(rpc::Call& call, io::Task<rpc::Status> forwarding) const;
  io::Task<rpc::Status> wait_and_forward(rpc::Call& call, Protocol protocol);
  io::Task<rpc::Status> admit_and_forward(rpc::Call& call, Protocol protocol);
  io::Task<rpc::Status> read_through_cache(Passage& passage, ReadCall read);
  io::Task<rpc::Status> screen_and_send(Passage& passage);
  void forget_changed_file(const CallPlan& plan);
  std::shared_ptr<UpstreamConnection> open(rpc::Connection& client, Protocol protocol);
  ByClient& connections_for(Protocol protocol) {
    return connections_[static_cast<size_t>(protocol)];
  }

  Upstream& upstream_;
  Counters& counters_;
  access::WorkerCopy<Policy> policy_;
  std::array<ByClient, 2> connections_;
  rpc::XdrWriter scratch_;
};

}  // namespace nfs::proxy
