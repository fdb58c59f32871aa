// A link on a real device.
#pragma once

#include "rpc/rdma/device.h"
#include "rpc/rdma/settings.h"

namespace rpc::rdma {

// Takes over the id of a connection request, and moves its events off the listener's channel.
// On failure the request has been rejected.
io::Result<std::unique_ptr<Link>> make_verbs_link(CmEvent request, std::shared_ptr<Device> device,
                                                  const Settings& settings);

void reject(const CmEvent& request);

}  // namespace rpc::rdma
