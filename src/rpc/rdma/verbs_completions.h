// A completion queue on a real device.
#pragma once

#include "rpc/rdma/device.h"

namespace rpc::rdma {

// It belongs to the calling thread's loop.
io::Result<std::unique_ptr<CompletionSource>> make_verbs_completions(std::shared_ptr<Device> device,
                                                                     uint32_t entries);

// `source` is from make_verbs_completions(). A shared queue is on the device from the start. One
// that a connection has to itself is there only between these two calls, which can sleep, and so
// are for a device thread, while the queue is not watched.
io::Result<ibv_cq*> open_verbs_queue(CompletionSource& source);
void close_verbs_queue(CompletionSource& source);

}  // namespace rpc::rdma
