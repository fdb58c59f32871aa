// All that the server serves, each back end at addresses of its own.
#pragma once

#include <mutex>
#include <string>

#include "server/run/proxy_backend.h"

namespace server::run {

// Threads: any. open() and reload() may block, and only one runs at a time.
// Ownership: it must outlive the workers, and `memory` and `blocking` must outlive it. An upstream
// that a reload removes lasts until the last worker lets go of it.
class Services {
 public:
  struct Entry {
    std::shared_ptr<Backend> backend;
    std::vector<io::Address> addresses;               // None: all that the other entries leave.
    std::shared_ptr<rpc::ServiceShare> memory_share;  // Only an upstream has one.
  };

  explicit Services(rpc::Memory& memory) : memory_(memory) {}

  io::Result<void> open(const conf::Config& config, io::BlockingPool& blocking);
  // Adds, changes and removes upstreams too. After an error nothing has changed.
  io::Result<void> reload(const conf::Config& config);

  std::vector<Entry> entries() const;
  // Null in a server that is only a proxy.
  HeldState* held_state() const { return exports_ ? exports_->held_state() : nullptr; }

  // Each of these asks every back end.
  std::vector<rpc::portmap::Offer> offers(const Ports& ports) const;
  io::Task<> begin(bool locks_are_published);
  void add_stats(stats::Snapshot& snapshot) const;

  // Of a handle of a directory export.
  nfs::local::FilePlace place_of(std::string_view handle) const {
    return exports_ ? exports_->place_of(handle) : nfs::local::FilePlace();
  }

 private:
  struct Upstream {
    std::shared_ptr<ProxyBackend> backend;
    std::vector<io::Address> addresses;
  };

  io::Result<std::vector<Upstream>> find_or_open_upstreams(const conf::Config& config);
  void replace_upstreams(std::vector<Upstream> wanted, const conf::Config& config);

  rpc::Memory& memory_;
  const std::shared_ptr<nfs::proxy::LoopDetector> loops_ =
      std::make_shared<nfs::proxy::LoopDetector>();
  std::shared_ptr<Backend> exports_;  // Null in a server that is only a proxy.
  mutable std::mutex mutex_;          // For the next two.
  std::vector<Upstream> upstreams_;
  std::optional<nfs::proxy::Stats> counted_by_removed_;  // So that totals never fall.
};

// For the log: "/data", "3 exports and 2 upstreams" or "the upstream nas:2049".
std::string describe_services(const conf::Config& config);

}  // namespace server::run
