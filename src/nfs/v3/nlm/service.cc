#include "nfs/v3/nlm/service.h"

#include "io/log.h"
#include "nfs/v3/nlm/program.h"

namespace nfs::v3::nlm {
namespace {

using OpenedManager = io::Result<std::unique_ptr<LockManager>>;

io::Task<OpenedManager> open_manager(const Settings& settings, state::ServerState& server) {
  co_return LockManager::open(settings, server);
}

io::Task<> close_manager(std::unique_ptr<LockManager>& manager) {
  co_await manager->stop();
  manager.reset();
}

io::Task<std::vector<state::Holder>> holders_of(const LockManager& manager) {
  co_return manager.holders();
}

io::Task<io::Result<void>> evict_from(LockManager& manager, ShareTable& shares,
                                      const io::Address& client) {
  io::Task<io::Result<void>> evicting = manager.evict(client.host_text());
  auto evicted = co_await evicting;
  if (evicted) shares.remove_host(client.host());
  co_return evicted;
}

io::Task<size_t> withdraw_from(LockManager& manager, ShareTable& shares,
                               const IsExported& is_exported) {
  co_return manager.apply_reload(is_exported) + shares.remove_unless(is_exported);
}

}  // namespace

io::Result<std::unique_ptr<Service>> Service::open(Settings settings,
                                                   state::StateThread& state_thread) {
  OpenedManager manager = state_thread.block_on(open_manager(settings, state_thread.state()));
  if (!manager) return manager.error();
  return std::unique_ptr<Service>(
      new Service(std::move(settings), state_thread, std::move(*manager)));
}

Service::Service(Settings settings, state::StateThread& state_thread,
                 std::unique_ptr<LockManager> manager)
    : settings_(std::move(settings)),
      state_thread_(state_thread),
      manager_(std::move(manager)),
      descriptors_(std::make_unique<DescriptorAllowance>(settings_.descriptor_limit / 16)),
      shares_(std::make_unique<ShareTable>(max_shares(settings_.descriptor_limit))) {}

Service::~Service() { state_thread_.block_on(close_manager(manager_)); }

std::unique_ptr<rpc::Program> Service::make_program(fs::FileSystem& file_system) {
  return std::make_unique<LockProgram>(
      file_system,
      LockProgram::Common{settings_, state_thread_, *manager_, *descriptors_, *shares_});
}

io::Task<std::vector<std::string>> Service::begin(bool published) {
  return state_thread_.run(manager_->begin(published));
}

std::vector<state::Holder> Service::holders() const {
  return state_thread_.block_on(holders_of(*manager_));
}

void Service::for_each_share(const state::VisitHeld& visit) const { shares_->for_each(visit); }

io::Result<void> Service::evict(const io::Address& client) {
  return state_thread_.block_on(evict_from(*manager_, *shares_, client));
}

void Service::apply_reload(const IsExported& is_exported) {
  const size_t count = state_thread_.block_on(withdraw_from(*manager_, *shares_, is_exported));
  if (count == 0) return;
  io::log(io::LogLevel::kInfo,
          "released {} NFSv3 lock(s), wait(s) and share(s) on files that are no longer exported",
          count);
}

Stats Service::stats() const {
  Stats stats = manager_->stats();
  stats.shares = shares_->size();
  return stats;
}

}  // namespace nfs::v3::nlm
