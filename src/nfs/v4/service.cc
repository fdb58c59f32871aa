#include "nfs/v4/service.h"

#include "nfs/v4/program.h"

namespace nfs::v4 {

class Service::GraceListener final : public state::StateListener {
 public:
  explicit GraceListener(RecoveryRecord& record) : record_(record) {}

 private:
  void on_grace_ended() override { record_.forget_all_earlier(); }
  void on_state_changed() override {}

  RecoveryRecord& record_;
};

io::Result<std::unique_ptr<Service>> Service::open(Settings settings,
                                                   state::StateThread& state_thread) {
  auto recorded = RecoveryRecord::read(settings.state_dir);
  if (!recorded) return recorded.error();
  // An idle client learns of the restart only when it next renews its lease.
  for (const std::string& name : *recorded) state_thread.grace().expect(name, settings.lease);
  auto shared =
      std::make_unique<SharedState>(std::move(settings), std::move(*recorded), state_thread);
  return std::unique_ptr<Service>(new Service(std::move(shared), state_thread));
}

Service::Service(std::unique_ptr<SharedState> shared, state::StateThread& state_thread)
    : shared_(std::move(shared)), state_thread_(state_thread) {
  state_thread_.block_on(start());
}

Service::~Service() {
  shared_->background->close();
  state_thread_.block_on(stop());
}

io::Task<> Service::start() {
  grace_listener_ = std::make_unique<GraceListener>(shared_->record);
  state_thread_.state().add_listener(*grace_listener_);
  co_return;
}

io::Task<> Service::stop() {
  grace_listener_.reset();
  co_await shared_->background->drain();

  const std::vector<ClientRef> clients = shared_->clients.all();
  for (const ClientRef& client : clients) {
    const Client::Locked state = client->lock();
    if (state->holdings.empty()) state->record.reset();
  }
  shared_->record.write_last();
  for (const ClientRef& client : clients) {
    shared_->clients.remove_if(client, [](const ClientState&) { return true; });
  }
}

std::unique_ptr<rpc::Program> Service::make_program(fs::FileSystem& files) {
  return std::make_unique<NfsProgram>(*shared_, files);
}

void Service::begin() { shared_->grace.start_clock_soon(); }

// On the state thread, closing a file never waits for its disk.
void Service::apply_reload(const IsExportedTo& is_exported_to) {
  state_thread_.block_on(withdraw(is_exported_to));
}

io::Task<> Service::withdraw(const IsExportedTo& is_exported_to) {
  for (const ClientRef& client : shared_->clients.all()) {
    Dropped dropped;
    client->lock()->holdings.remove_if(
        [&](const Holding& holding) {
          return !holding.parts.empty() &&
                 !is_exported_to(holding.file, holding.route.peer, holding.route.local);
        },
        dropped);
    shared_->clients.release_locks(*client, dropped);
  }
  shared_->delegations.recall_everything();
  co_return;
}

bool Service::make_way(uint64_t inode) { return shared_->clients.remove_expired_openers(inode); }

Stats Service::stats() const {
  const Amount used = shared_->clients.allowance().used();
  const DelegationCounts delegations = shared_->delegations.counts();
  Stats stats{.clients = shared_->clients.size(),
              .state_bytes = used.bytes,
              .opens = used.opens,
              .delegations = used.delegations,
              .delegations_granted = delegations.granted,
              .delegations_recalled = delegations.recalled,
              .delegations_revoked = delegations.revoked,
              .evicted_clients = shared_->clients.evictions()};
  const std::vector<const OperationCounters*> workers = shared_->workers();
  for (const Operation& operation : served_operations()) {
    auto& counted = stats.operations.emplace_back(Stats::CountedOperation{operation.name});
    for (const auto* counters : workers)
      counted.by_worker.push_back(&(*counters)[operation.number]);
  }
  return stats;
}

}  // namespace nfs::v4
