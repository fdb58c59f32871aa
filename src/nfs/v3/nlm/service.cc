#include "nfs/v3/nlm/service.h"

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

Stats Service::stats() const {
  Stats stats = manager_->stats();
  stats.shares = shares_->size();
  return stats;
}

}  // namespace nfs::v3::nlm
