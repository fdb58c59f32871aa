// The server's side of one RDMA connection.
#pragma once

#include <memory>

#include "rpc/dispatch/endpoint.h"
#include "rpc/rdma/link.h"
#include "rpc/rdma/settings.h"

namespace rpc::rdma {

class ReceiveQueue;

// Where one loop's connections on one device find their shared receive queue. The queue goes with
// the last of them.
using SharedReceives = std::weak_ptr<ReceiveQueue>;

// Accepts or refuses `link`, and serves it until it closes. Call it on the endpoint's loop;
// `shared` is not used after it returns.
void serve_link(Endpoint& endpoint, const Settings& settings, std::unique_ptr<Link> link,
                SharedReceives& shared);

// Counts and logs it. Call it on the endpoint's loop.
void note_refusal(Endpoint& endpoint, const io::Address& peer, std::string_view reason);

}  // namespace rpc::rdma
