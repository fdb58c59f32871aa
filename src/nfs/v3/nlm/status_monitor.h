// This machine's rpc.statd (XNFS, chapter 11), which hears when a client has rebooted.
#pragma once

#include "nfs/v3/nlm/callback.h"
#include "nfs/v3/nlm/protocol.h"

namespace nfs::v3::nlm {

inline constexpr uint32_t kStatusProgram = 100024;
inline constexpr uint32_t kStatusVersion = 1;

// statd is looked up for each call, so it may start or restart at any time.
//
// Threads: any number of tasks, on one loop.
class StatusMonitor {
 public:
  StatusMonitor(uint16_t portmap_port, const rpc::ClientOptions& options)
      : portmap_port_(portmap_port), options_(options) {}

  io::Task<io::Result<void>> probe() const;
  // statd then calls Operation::kNotify, over loopback UDP, at each of the client's reboots.
  io::Task<io::Result<void>> watch(Route client, MonitorCookie cookie) const;
  io::Task<io::Result<void>> unwatch(Route client) const;

 private:
  io::Task<io::Result<rpc::Client::Results>> call(uint32_t number, rpc::Bytes arguments) const;

  const uint16_t portmap_port_;
  const rpc::ClientOptions options_;
};

// What to tell the operator when a call to statd has failed.
std::string describe_missing_monitor(const io::Error& error);

}  // namespace nfs::v3::nlm
