// The server's side of one RDMA connection.
#pragma once

#include <memory>

#include "io/blocking_pool.h"
#include "rpc/dispatch/endpoint.h"
#include "rpc/rdma/completion_share.h"
#include "rpc/rdma/receive_share.h"

namespace rpc::rdma {

// What one loop's connections on one device have in common.
struct SharedQueues {
  SharedReceives receives;
  SharedCompletions completions;
};

// Accepts or refuses `link`, and serves it until it closes. Call it on the endpoint's loop.
// `device_threads` make the calls that can sleep, and must outlive the connection; they must never
// change their credentials, or the kernel refuses them.
void serve_link(Endpoint& endpoint, const Settings& settings, std::unique_ptr<Link> link,
                std::shared_ptr<SharedQueues> shared, io::BlockingPool& device_threads);

// Counts and logs it. Call it on the endpoint's loop.
void note_refusal(Endpoint& endpoint, const io::Address& peer, std::string_view reason);

}  // namespace rpc::rdma
