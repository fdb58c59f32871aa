#include "server/run/backend.h"

#include "nfs/numbers.h"
#include "nfs/proxy/proxy.h"
#include "nfs/v3/nlm/refusing_program.h"
#include "server/run/export_backend.h"

namespace server::run {
namespace {

using rpc::portmap::Offer;

class ProxyPrograms final : public rpc::ProgramSet {
 public:
  explicit ProxyPrograms(nfs::proxy::Proxy& proxy) : forwarders_(proxy.make_programs()) {}

  std::vector<rpc::Program*> all() override {
    std::vector<rpc::Program*> programs = forwarders_->all();
    programs.push_back(nlm_.get());
    return programs;
  }

  rpc::Authenticator* authenticator_for(const rpc::CallHeader& header) const override {
    return forwarders_->authenticator_for(header);
  }

 private:
  std::unique_ptr<rpc::ProgramSet> forwarders_;
  std::unique_ptr<rpc::Program> nlm_ = nfs::v3::nlm::make_refusing_program();
};

class ProxyBackend final : public Backend {
 public:
  static io::Result<std::unique_ptr<Backend>> open(const nfs::proxy::Settings& settings,
                                                   rpc::Memory& memory) {
    auto proxy = nfs::proxy::Proxy::create(settings, memory);
    if (!proxy) return proxy.error();
    return std::make_unique<ProxyBackend>(std::move(*proxy));
  }

  explicit ProxyBackend(std::unique_ptr<nfs::proxy::Proxy> proxy) : proxy_(std::move(proxy)) {}

  std::unique_ptr<rpc::ProgramSet> make_programs() override {
    return std::make_unique<ProxyPrograms>(*proxy_);
  }

  bool admits(const io::Address& peer, const io::Address& local) const override {
    return proxy_->admits(peer, local);
  }

  std::vector<Offer> offers(const Ports& ports) const override {
    std::vector<Offer> offers = version_3_offers(ports);
    offers.push_back({nfs::kNfsProgram, 4, ports.nfs});
    return offers;
  }

  io::Task<> begin(bool /*locks_are_published*/) override { co_return; }

  io::Result<void> reload(const conf::Config& config) override {
    proxy_->set_policy(config.upstream->policy);
    proxy_->set_cache(config.upstream->cache);
    return {};
  }

  void add_stats(stats::Snapshot& snapshot) const override { snapshot.upstream = proxy_->stats(); }

 private:
  std::unique_ptr<nfs::proxy::Proxy> proxy_;
};

}  // namespace

std::vector<Offer> version_3_offers(const Ports& ports) {
  return {{nfs::kNfsProgram, 3, ports.nfs},
          {nfs::kAclProgram, nfs::kAclVersion, ports.nfs},
          {nfs::kMountProgram, nfs::kMountVersion, ports.mount},
          {nfs::kLockProgram, nfs::kLockVersion, ports.nlm},
          {nfs::kLockProgram, nfs::kLockVersion, ports.nlm_udp, Offer::Reach::kUdp}};
}

io::Result<std::unique_ptr<Backend>> Backend::open(const conf::Config& config, rpc::Memory& memory,
                                                   io::BlockingPool& blocking) {
  if (config.upstream) return ProxyBackend::open(*config.upstream, memory);
  return open_export_backend(config, blocking);
}

}  // namespace server::run
