// One datagram's call, served by a worker's programs.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "rpc/dispatch/endpoint.h"
#include "rpc/udp/reply_limit.h"
#include "rpc/udp/socket.h"

namespace rpc::udp {

// What a listener shares with its calls, which may outlast it. Thread-safe.
struct Port {
  Port(Socket bound, std::vector<uint32_t> served)
      : socket(std::move(bound)), programs(std::move(served)) {}

  const Socket socket;
  const std::vector<uint32_t> programs;  // The service's others are unavailable here.
  ReplyLimit reply_limit;
  std::atomic<size_t> arriving_calls = 0;  // Those that a worker has yet to take.
};

// On the endpoint's loop. Until it is answered, the call counts as a connection of its host's and
// is charged to its heap. It is dropped if there is no room for either.
io::Detached serve_datagram(Endpoint& endpoint, std::shared_ptr<Port> port, Arrival arrival,
                            std::vector<std::byte> message);

}  // namespace rpc::udp
