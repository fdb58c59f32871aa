// The server's side of one RDMA connection.
#pragma once

#include <memory>

#include "io/blocking_pool.h"
#include "rpc/dispatch/endpoint.h"
#include "rpc/rdma/receive_share.h"

namespace rpc::rdma {

// Accepts or refuses `link`, and serves it until it closes. Call it on the endpoint's loop.
// `device_threads` make the calls that can sleep, and must outlive the connection; they must never
// change their credentials, or the kernel refuses them. `shared` is not used after this returns.
void serve_link(Endpoint& endpoint, const Settings& settings, std::unique_ptr<Link> link,
                SharedReceives& shared, io::BlockingPool& device_threads);

// Counts and logs it. Call it on the endpoint's loop.
void note_refusal(Endpoint& endpoint, const io::Address& peer, std::string_view reason);

}  // namespace rpc::rdma
