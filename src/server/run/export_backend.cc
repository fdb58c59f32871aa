#include "server/run/export_backend.h"

#include "nfs/local/local_exports.h"
#include "nfs/numbers.h"
#include "nfs/state/state_thread.h"
#include "nfs/v3/acl/program.h"
#include "nfs/v3/mount/program.h"
#include "nfs/v3/nlm/service.h"
#include "nfs/v3/program.h"
#include "nfs/v3/rquota/program.h"
#include "nfs/v4/service.h"
#include "server/conf/sizing.h"
#include "server/run/held_state.h"
#include "server/run/kerberos.h"

namespace server::run {
namespace {

using nfs::local::LocalExports;

void log_notices(const std::vector<std::string>& notices) {
  for (const std::string& notice : notices) io::log_unlimited(io::LogLevel::kWarning, notice);
}

nfs::local::DiskBudget disk_budget_of(const conf::Config& config) {
  const rpc::MemoryBudget memory = rpc::MemoryBudget::of(config.pool);
  nfs::local::DiskBudget budget{.pool_bytes = memory.call_bytes,
                                .client_bytes = memory.per_client_bytes};
  if (config.wants_rdma()) budget.client_calls = config.rdma.credits;
  return budget;
}

nfs::v4::Settings version_4_settings(const conf::ServerSettings& server,
                                     const LocalExports& store) {
  const size_t held_files = LocalExports::max_held_files();
  return {.state_dir = server.state_dir,
          .identity = store.identity(),
          .lease = server.lease,
          .lowest_minor_version = server.versions.v4_1 ? 1U : 2U,
          .highest_minor_version = server.versions.v4_2 ? 2U : 1U,
          // A delegation keeps its file open too.
          .max_opens = held_files - held_files / 4,
          .max_delegations = held_files / 4};
}

struct ExportPrograms final : rpc::ProgramSet {
  std::vector<rpc::Program*> all() override {
    std::vector<rpc::Program*> borrowed;
    borrowed.reserve(programs.size());
    for (const auto& program : programs) borrowed.push_back(program.get());
    return borrowed;
  }

  rpc::Authenticator* authenticator_for(const rpc::CallHeader& header) const override {
    if (header.flavor == rpc::AuthFlavor::kGss && kerberos->is_on()) return gss.get();
    return rpc::PlainAuthenticator::for_flavor(header.flavor);
  }

  const Kerberos* kerberos = nullptr;
  std::unique_ptr<rpc::Authenticator> gss;
  std::unique_ptr<nfs::fs::FileSystem> files;
  std::vector<std::unique_ptr<rpc::Program>> programs;
};

class ExportBackend final : public Backend {
 public:
  io::Result<void> open(const conf::Config& config, io::BlockingPool& blocking) {
    const conf::ServerSettings& server = config.server;
    serves_version_3_ = server.versions.v3;
    if (auto fit = LocalExports::check_privileges(); !fit) return fit;
    auto store = LocalExports::open({.exports = config.exports, .state_dir = server.state_dir});
    if (!store) return store.error();
    store_ = std::move(*store);
    store_->set_budget(disk_budget_of(config));
    kerberos_->apply(config);

    auto state = nfs::state::StateThread::start({.grace = server.grace}, blocking);
    if (!state) return state.error();
    state_ = std::move(*state);
    // That thread closes the files of clients that have gone.
    state_->loop().post(LocalExports::keep_this_thread_from_blocking);
    // Even without version 3, since it keeps the figures of all locks.
    auto locks = nfs::v3::nlm::Service::open(
        {.state_dir = server.state_dir, .descriptor_limit = conf::descriptor_limit()}, *state_);
    if (!locks) return locks.error();
    locks_ = std::move(*locks);
    log_notices(store_->notices());
    if (server.versions.has_4()) {
      if (auto opened = open_version_4(server); !opened) return opened;
    }
    held_.emplace(*store_, *state_, *locks_, version_4_.get());
    auto watcher = store_->watch([this] { release_withdrawn_files(); });
    if (!watcher) return watcher.error();
    mount_watcher_ = std::move(*watcher);
    return {};
  }

  std::unique_ptr<rpc::ProgramSet> make_programs() override {
    auto set = std::make_unique<ExportPrograms>();
    set->kerberos = kerberos_.get();
    set->gss = kerberos_->service().make_authenticator();
    set->files = store_->file_system();
    nfs::fs::FileSystem& files = *set->files;
    if (serves_version_3_) {
      set->programs.push_back(nfs::v3::make_program(files));
      set->programs.push_back(nfs::v3::acl::make_program(files));
      set->programs.push_back(nfs::v3::mount::make_program(files, mounts_));
      set->programs.push_back(locks_->make_program(files));
    }
    if (version_4_) set->programs.push_back(version_4_->make_program(files));
    set->programs.push_back(nfs::v3::rquota::make_program(files));
    return set;
  }

  bool admits(const io::Address& peer, const io::Address& local) const override {
    return store_->admits(peer, local);
  }

  bool awaits_name(const io::Address& peer, const io::Address& local) const override {
    return store_->awaits_name(peer, local);
  }

  std::vector<rpc::portmap::Offer> offers(const Ports& ports) const override {
    using rpc::portmap::Offer;
    std::vector<Offer> offers;
    const auto add_at_mount_port = [&](uint32_t program, uint32_t version) {
      offers.push_back({program, version, ports.mount});
      offers.push_back({program, version, ports.mount_udp, Offer::Reach::kUdp});
    };
    if (serves_version_3_) {
      offers = version_3_offers(ports);
      offers.push_back(
          {nfs::kMountProgram, nfs::kMountVersion, ports.mount_udp, Offer::Reach::kUdp});
      add_at_mount_port(nfs::kMountProgram, nfs::v3::mount::kFirstVersion);
    }
    add_at_mount_port(nfs::kQuotaProgram, nfs::v3::rquota::kFirstVersion);
    add_at_mount_port(nfs::kQuotaProgram, nfs::v3::rquota::kExtendedVersion);
    if (version_4_) offers.push_back({nfs::kNfsProgram, 4, ports.nfs});
    return offers;
  }

  io::Task<> begin(bool locks_are_published) override {
    if (version_4_) version_4_->begin();
    const std::vector<std::string> warnings = co_await locks_->begin(locks_are_published);
    if (serves_version_3_) log_notices(warnings);
  }

  io::Result<void> reload(const conf::Config& config) override {
    auto reloaded = store_->reload(config.exports);
    if (!reloaded) return reloaded;
    store_->set_budget(disk_budget_of(config));
    kerberos_->apply(config);
    log_notices(store_->notices());
    release_withdrawn_files();
    return {};
  }

  void add_stats(stats::Snapshot& snapshot) const override {
    snapshot.exports = store_->stats();
    snapshot.locks = locks_->stats();
    snapshot.locks->offered |= !serves_version_3_;
    if (version_4_) snapshot.nfs4 = version_4_->stats();
    if (kerberos_->is_on()) snapshot.kerberos = kerberos_->service().stats();
  }

  HeldState* held_state() override { return held_ ? &*held_ : nullptr; }

  nfs::local::FilePlace place_of(std::string_view handle) const override {
    return store_->place_of(nfs::fs::Handle(rpc::as_bytes(handle)));
  }

 private:
  void release_withdrawn_files() {
    locks_->apply_reload(std::bind_front(&LocalExports::has_export_of, store_.get()));
    if (!version_4_) return;
    version_4_->apply_reload(std::bind_front(&LocalExports::serves, store_.get()));
  }

  io::Result<void> open_version_4(const conf::ServerSettings& server) {
    auto service = nfs::v4::Service::open(version_4_settings(server, *store_), *state_);
    if (!service) return service.error();
    version_4_ = std::move(*service);
    store_->change_point().set_share_conflict_handler(
        [this](uint64_t inode) { return version_4_->make_way(inode); });
    return {};
  }

  bool serves_version_3_ = false;
  const std::unique_ptr<Kerberos> kerberos_ = std::make_unique<Kerberos>();
  std::unique_ptr<LocalExports> store_;
  std::unique_ptr<nfs::state::StateThread> state_;
  std::unique_ptr<nfs::v3::nlm::Service> locks_;
  std::unique_ptr<nfs::v4::Service> version_4_;  // Null unless it is offered.
  std::optional<HeldState> held_;
  nfs::v3::mount::MountTable mounts_;
  std::unique_ptr<nfs::local::MountWatcher> mount_watcher_;  // Last, since it uses the others.
};

}  // namespace

io::Result<std::unique_ptr<Backend>> open_export_backend(const conf::Config& config,
                                                         io::BlockingPool& blocking) {
  auto backend = std::make_unique<ExportBackend>();
  if (auto opened = backend->open(config, blocking); !opened) return opened.error();
  return backend;
}

}  // namespace server::run
