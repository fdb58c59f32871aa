#include "server/run/backend.h"

#include "nfs/local/local_exports.h"
#include "nfs/numbers.h"
#include "nfs/proxy/proxy.h"
#include "nfs/state/state_thread.h"
#include "nfs/v3/acl/program.h"
#include "nfs/v3/mount/program.h"
#include "nfs/v3/nlm/service.h"
#include "nfs/v3/program.h"

namespace server::run {
namespace {

using rpc::portmap::Offer;

std::vector<Offer> version_3_offers(const Ports& ports) {
  return {{nfs::kNfsProgram, 3, ports.nfs},
          {nfs::kAclProgram, nfs::kAclVersion, ports.nfs},
          {nfs::kMountProgram, nfs::kMountVersion, ports.mount}};
}

void log_notices(const std::vector<std::string>& notices) {
  for (const std::string& notice : notices) io::log_unlimited(io::LogLevel::kWarning, notice);
}

nfs::local::DiskBudget disk_budget_of(const conf::Config& config) {
  nfs::local::DiskBudget budget{.pool_bytes = rpc::MemoryBudget::of(config.pool).call_bytes};
  if (config.wants_rdma()) budget.client_calls = config.rdma.credits;
  return budget;
}

class ExportPrograms final : public rpc::ProgramSet {
 public:
  ExportPrograms(nfs::local::LocalExports& store, nfs::v3::mount::MountTable& mounts,
                 nfs::v3::nlm::Service& locks)
      : files_(store.file_system()),
        nfs_(nfs::v3::make_program(*files_)),
        acl_(nfs::v3::acl::make_program(*files_)),
        mount_(nfs::v3::mount::make_program(*files_, mounts)),
        nlm_(locks.make_program(*files_)) {}

  std::vector<rpc::Program*> all() override {
    return {nfs_.get(), acl_.get(), mount_.get(), nlm_.get()};
  }

 private:
  std::unique_ptr<nfs::fs::FileSystem> files_;
  std::unique_ptr<rpc::Program> nfs_;
  std::unique_ptr<rpc::Program> acl_;
  std::unique_ptr<rpc::Program> mount_;
  std::unique_ptr<rpc::Program> nlm_;
};

class ExportBackend final : public Backend {
 public:
  static io::Result<std::unique_ptr<Backend>> open(const conf::Config& config,
                                                   io::BlockingPool& blocking) {
    const conf::ServerSettings& server = config.server;
    if (auto fit = nfs::local::LocalExports::check_privileges(); !fit) return fit.error();
    auto store =
        nfs::local::LocalExports::open({.exports = config.exports, .state_dir = server.state_dir});
    if (!store) return store.error();
    (*store)->set_budget(disk_budget_of(config));
    auto state = nfs::state::StateThread::start({.grace = server.grace}, blocking);
    if (!state) return state.error();
    auto locks = nfs::v3::nlm::Service::open(
        {.state_dir = server.state_dir, .port = server.nlm_port}, **state);
    if (!locks) return locks.error();
    return std::make_unique<ExportBackend>(std::move(*store), std::move(*state), std::move(*locks));
  }

  ExportBackend(std::unique_ptr<nfs::local::LocalExports> store,
                std::unique_ptr<nfs::state::StateThread> state,
                std::unique_ptr<nfs::v3::nlm::Service> locks)
      : store_(std::move(store)), state_(std::move(state)), locks_(std::move(locks)) {
    log_notices(store_->notices());
  }

  std::unique_ptr<rpc::ProgramSet> make_programs() override {
    return std::make_unique<ExportPrograms>(*store_, mounts_, *locks_);
  }

  bool admits(const io::Address& peer, const io::Address& local) const override {
    return store_->admits(peer, local);
  }

  std::vector<Offer> offers(const Ports& ports) const override {
    std::vector<Offer> offers = version_3_offers(ports);
    for (const Offer& offer : locks_->offers(ports.nlm)) offers.push_back(offer);
    return offers;
  }

  io::Task<> begin(bool locks_are_published) override {
    const std::vector<std::string> warnings = co_await locks_->begin(locks_are_published);
    log_notices(warnings);
  }

  io::Result<void> reload(const conf::Config& config) override {
    auto reloaded = store_->reload(config.exports);
    if (!reloaded) return reloaded;
    store_->set_budget(disk_budget_of(config));
    log_notices(store_->notices());
    return {};
  }

  void add_stats(stats::Snapshot& snapshot) const override {
    snapshot.exports = store_->stats();
    snapshot.locks = locks_->stats();
  }

 private:
  std::unique_ptr<nfs::local::LocalExports> store_;
  std::unique_ptr<nfs::state::StateThread> state_;
  std::unique_ptr<nfs::v3::nlm::Service> locks_;
  nfs::v3::mount::MountTable mounts_;
};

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
  static io::Result<std::unique_ptr<Backend>> open(const nfs::proxy::Settings& settings) {
    auto proxy = nfs::proxy::Proxy::create(settings);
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
    offers.push_back({nfs::kLockProgram, nfs::kLockVersion, ports.nlm});
    return offers;
  }

  io::Task<> begin(bool /*locks_are_published*/) override { co_return; }

  io::Result<void> reload(const conf::Config& config) override {
    proxy_->set_policy(config.upstream->policy);
    return {};
  }

  void add_stats(stats::Snapshot& snapshot) const override { snapshot.upstream = proxy_->stats(); }

 private:
  std::unique_ptr<nfs::proxy::Proxy> proxy_;
};

}  // namespace

io::Result<std::unique_ptr<Backend>> Backend::open(const conf::Config& config,
                                                   io::BlockingPool& blocking) {
  if (config.upstream) return ProxyBackend::open(*config.upstream);
  return ExportBackend::open(config, blocking);
}

}  // namespace server::run
