// The back end of one upstream.
#pragma once

#include "nfs/proxy/proxy.h"
#include "server/run/backend.h"

namespace server::run {

// Ownership: `memory` must outlive it.
class ProxyBackend final : public Backend {
 public:
  // Call reload() before it serves.
  static io::Result<std::shared_ptr<ProxyBackend>> open(
      const conf::Upstream& upstream, rpc::Memory& memory,
      std::shared_ptr<nfs::proxy::LoopDetector> loops);
  ProxyBackend(std::string name, std::unique_ptr<nfs::proxy::Proxy> proxy)
      : name_(std::move(name)), proxy_(std::move(proxy)) {}

  // Whether reload() can make it that upstream.
  bool can_become(const conf::Upstream& upstream) const;
  // Frees its cache, and gives what it has counted.
  nfs::proxy::Stats retire();
  const std::shared_ptr<rpc::ServiceShare>& memory_share() const { return memory_share_; }

  std::unique_ptr<rpc::ProgramSet> make_programs() override;
  bool admits(const io::Address& peer, const io::Address& local) const override {
    return proxy_->admits(peer, local);
  }
  bool awaits_name(const io::Address& peer, const io::Address& local) const override {
    return proxy_->awaits_name(peer, local);
  }
  std::vector<rpc::portmap::Offer> offers(const Ports& ports) const override;
  io::Task<> begin(bool /*locks_are_published*/) override { co_return; }
  // Never fails. `config` must have an upstream that it can become.
  io::Result<void> reload(const conf::Config& config) override;
  void add_stats(stats::Snapshot& snapshot) const override;
  std::optional<std::string> upstream_name() const override { return name_; }

 private:
  const std::string name_;
  const std::unique_ptr<nfs::proxy::Proxy> proxy_;
  const std::shared_ptr<rpc::ServiceShare> memory_share_ = std::make_shared<rpc::ServiceShare>();
  std::shared_ptr<nfs::access::ClientNames> client_names_;
};

}  // namespace server::run
