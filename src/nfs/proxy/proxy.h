// Proxy mode: forwards NFS (versions 3 and 4), NFSACL and MOUNT calls to another server.
#pragma once

#include <memory>

#include "nfs/proxy/counters.h"
#include "nfs/proxy/settings.h"
#include "rpc/dispatch/program.h"

namespace nfs::proxy {

struct Upstream;

// One for the whole server. Thread-safe.
class Proxy {
 public:
  // Fails if `settings` cannot be honoured, as when this process may not bind a reserved port.
  // It does not contact the upstream, which need not be up.
  static io::Result<std::unique_ptr<Proxy>> create(Settings settings);
  ~Proxy();

  // For the calling worker. Destroy them before the Proxy.
  std::unique_ptr<rpc::ProgramSet> make_programs();

  // Applies from each connection's next call.
  void set_policy(Policy policy);
  // For rpc::Admission.
  bool admits(const io::Address& peer, const io::Address& local) const;

  Stats stats() const;

 private:
  explicit Proxy(Settings settings);

  std::unique_ptr<Upstream> upstream_;
};

}  // namespace nfs::proxy
