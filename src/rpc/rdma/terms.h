// What a connection asks of its device.
#pragma once

#include <rdmapool/pool.h>

#include "rpc/rdma/link.h"
#include "rpc/rdma/settings.h"

namespace rpc::rdma {

// With a shared receive queue, `receives` only sizes the completion queue.
QueueDepths queue_depths_for(const Settings& settings, const DeviceTraits& device, bool is_shared);

// The most RDMA Reads to have in flight. 0 if the client allows none.
uint32_t reads_in_flight_for(const ConnectRequest& request);

// Adds the limit that may be the cause.
io::Error explain_queue_failure(const io::Error& error, const Settings& settings);

// Link::open(), with as long an inline Send as the device takes, and errors that name the limit. It
// also fails if the queues would lock memory that `pool` needs, since all clients' calls would then
// find none.
io::Result<OpenQueues> open_queues(Link& link, QueueDepths wanted, ReceiveTarget* shared,
                                   CompletionSource& completions, const Settings& settings,
                                   const rdmapool::Pool& pool);

}  // namespace rpc::rdma
