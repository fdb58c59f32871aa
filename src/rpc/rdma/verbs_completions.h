// A completion queue on a real device.
#pragma once

#include "rpc/rdma/device.h"

namespace rpc::rdma {

// It belongs to the calling thread's loop.
io::Result<std::unique_ptr<CompletionSource>> make_verbs_completions(std::shared_ptr<Device> device,
                                                                     uint32_t entries);

// `source` is from make_verbs_completions().
ibv_cq* verbs_queue_of(CompletionSource& source);

}  // namespace rpc::rdma
