// Proxy mode: forwards NFS (versions 3 and 4), NFSACL and MOUNT calls to another server.
#pragma once

#include <memory>

#include "nfs/proxy/counters.h"
#include "nfs/proxy/loop_detector.h"
#include "nfs/proxy/settings.h"
#include "rpc/dispatch/program.h"
#include "rpc/memory/memory.h"

namespace nfs::proxy {

struct Upstream;

// One for each upstream. Thread-safe.
class Proxy {
 public:
  // Fails if `settings` cannot be honoured, as when this process may not bind a reserved port.
  static io::Result<void> check(const Settings& settings);
  // Likewise. It does not contact the upstream, which need not be up. `memory` must outlive the
  // proxy. The proxies of one server share `loops`, since a loop may lead through several.
  static io::Result<std::unique_ptr<Proxy>> create(
      Settings settings, rpc::Memory& memory,
      std::shared_ptr<LoopDetector> loops = std::make_shared<LoopDetector>());
  // The most heap that a cache takes beside its blocks, in a pool of `pool_bytes`.
  static size_t most_record_bytes(const CacheSettings& cache, size_t pool_bytes);
  ~Proxy();

  // For the calling worker. Destroy them before the Proxy.
  std::unique_ptr<rpc::ProgramSet> make_programs();

  // Applies from each connection's next call.
  void set_policy(Policy policy);
  void set_cache(const CacheSettings& cache);
  // For rpc::Admission.
  bool admits(const io::Address& peer, const io::Address& local) const;
  bool awaits_name(const io::Address& peer, const io::Address& local) const;

  const Settings& first_settings() const;
  Stats stats() const;

 private:
  Proxy(std::unique_ptr<Upstream> upstream, rpc::Memory& memory);

  rpc::Memory& memory_;
  std::unique_ptr<Upstream> upstream_;
};

}  // namespace nfs::proxy
