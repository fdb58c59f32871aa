// The server's side of one TCP connection.
#pragma once

#include "io/fd.h"
#include "rpc/dispatch/endpoint.h"

namespace rpc::tcp {

// Serves an accepted socket until it closes. Call it on the endpoint's loop.
void serve_connection(Endpoint& endpoint, io::Fd fd, const io::Address& peer);

}  // namespace rpc::tcp
