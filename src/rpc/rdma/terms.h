// What a connection asks of its device.
#pragma once

#include "rpc/rdma/link.h"
#include "rpc/rdma/settings.h"

namespace rpc::rdma {

// With a shared receive queue, `receives` only sizes the completion queue.
QueueDepths queue_depths_for(const Settings& settings, const DeviceTraits& device, bool is_shared);

// The most RDMA Reads to have in flight. 0 if the client allows none.
uint32_t reads_in_flight_for(const ConnectRequest& request);

// Adds the limit that probably kept Link::open() from making its queues.
io::Error explain_queue_failure(const io::Error& error, const Settings& settings);

}  // namespace rpc::rdma
