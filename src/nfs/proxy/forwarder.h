// One worker's side of the proxy: it checks each call, and hands it to its connection's link.
#pragma once

#include <array>
#include <unordered_map>

#include "nfs/proxy/upstream_connection.h"

namespace nfs::proxy {

// Threads: only the worker's loop.
// Ownership: every link has ended once the worker's endpoint has shut down.
class Forwarder {
 public:
  explicit Forwarder(Shared& shared) : shared_(shared), counters_(shared.add_counters()) {}

  io::Task<rpc::Status> forward(rpc::Call& call, Service service);
  // Whether the policy lets the call in. It logs and counts nothing.
  bool allows(const rpc::Call& call) { return objection_to(call) == nullptr; }

  // The link of `client`, if it has one.
  Link* find(const rpc::Connection& client, Service service);

 private:
  using Links = std::unordered_map<rpc::ConnectionId, std::shared_ptr<Link>>;

  const Policy& policy();
  const char* objection_to(const rpc::Call& call);
  std::shared_ptr<Link> open_link(rpc::Connection& client, Service service);
  Links& links_of(Service service) { return links_[static_cast<size_t>(service)]; }

  Shared& shared_;
  Counters& counters_;
  std::shared_ptr<const Policy> policy_;
  uint64_t policy_edition_ = 0;
  std::array<Links, 2> links_;
  rpc::XdrWriter scratch_;
};

}  // namespace nfs::proxy
