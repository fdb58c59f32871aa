// Proxy mode: forwards NFS (versions 3 and 4), NFSACL and MOUNT calls to another server.
#pragma once

#include <memory>
#include <vector>

#include "nfs/proxy/settings.h"
#include "rpc/dispatch/program.h"

namespace nfs::proxy {

class Shared;

struct Stats {
  // Now.
  uint64_t connections = 0;
  uint64_t calls_in_flight = 0;  // Those that wait for a connection or for memory too.
  // Since the start.
  uint64_t connects = 0;
  uint64_t connect_failures = 0;
  uint64_t connections_lost = 0;
  uint64_t forwarded_calls = 0;
  uint64_t replies = 0;
  uint64_t drained_replies = 0;  // Came after their client's connection had closed.
  uint64_t dropped_replies = 0;  // Matched no call, or were too large.
  uint64_t refused_calls = 0;
  uint64_t squashed_calls = 0;
  uint64_t callbacks = 0;
  uint64_t callback_replies = 0;
  uint64_t pooled_reply_bytes = 0;  // Read from the upstream into pool buffers.
  uint64_t copied_reply_bytes = 0;  // Of those, read ahead and then copied.
};

// One worker's programs, to add to its endpoint.
//
// Threads: make, use and destroy it on that worker's loop.
// Ownership: destroy it after the endpoint has shut down, and before the Proxy.
class Programs {
 public:
  virtual ~Programs() = default;
  virtual std::vector<rpc::Program*> all() = 0;
};

// One for the whole server. Thread-safe.
class Proxy {
 public:
  // Fails if `settings` cannot be honoured, as when this process may not bind a reserved port.
  // It does not contact the upstream, which need not be up.
  static io::Result<std::unique_ptr<Proxy>> create(Settings settings);
  ~Proxy();

  std::unique_ptr<Programs> make_programs();

  // Applies from each connection's next call.
  void set_policy(Policy policy);
  // For rpc::EndpointSettings::admits.
  bool admits(const io::Address& peer, const io::Address& local) const;

  Stats stats() const;

 private:
  explicit Proxy(Settings settings);

  std::unique_ptr<Shared> shared_;
};

}  // namespace nfs::proxy
