// Where this machine's statd reports that a client has rebooted.
#pragma once

#include <functional>

#include "rpc/udp/server.h"

namespace nfs::v3::nlm {

// `cookie` is the one that statd was given for the client, and `boot` is the client's new state.
using OnReboot = std::function<void(rpc::Bytes cookie, uint32_t boot)>;

// On loopback UDP, on the calling loop, until the result is destroyed. If `port` is taken it uses
// another, since statd asks the portmapper.
io::Result<std::unique_ptr<rpc::udp::Server>> listen_for_reboots(uint16_t port, OnReboot on_reboot);

}  // namespace nfs::v3::nlm
