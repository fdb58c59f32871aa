// Showing an administrator who holds what, and taking it from a client that is dead.
#include "nfs/v4/service.h"
#include "nfs/v4/shared_state.h"

namespace nfs::v4 {

std::vector<state::Holder> Service::holders() const {
  using Shown = state::Holder::Standing;
  std::vector<state::Holder> all;
  std::set<std::string> awaited = shared_->record.earlier();
  for (const ClientRef& client : shared_->clients.all()) {
    const Client::Locked state = client->lock();
    Shown standing = Shown::kActive;
    if (state->standing == ClientState::Standing::kExpired) standing = Shown::kExpired;
    if (awaited.erase(client->recorded_name) > 0) standing = Shown::kAwaited;
    all.push_back({client->lock_name, 4, client->who.address.host_text(), client->who.owner,
                   standing, io::Clock::now() - state->renewed});
  }
  for (const std::string& name : awaited) all.push_back({name, 4, {}, name, Shown::kAwaited});
  return all;
}

void Service::for_each_held(const state::VisitHeld& visit) const {
  for (const ClientRef& client : shared_->clients.all()) {
    client->lock()->holdings.for_each([&](const Holding& holding) {
      if (holding.parts.empty()) return;
      Share share;
      for (const Holding::Part& part : holding.parts) share = share | part.share;
      const bool is_open = holding.kind == Holding::Kind::kOpen;
      visit({.kind = is_open ? state::Held::Kind::kOpen : state::Held::Kind::kDelegation,
             .file = holding.file,
             .owner = {client->lock_name},
             .pin = holding.parts.front().file->pin(),
             .access = is_open ? share.access : fs::DataAccess::kRead,
             .deny = share.deny,
             .uid = holding.opener.uid});
    });
  }
}

io::Result<void> Service::evict(const state::Holder& holder) {
  return state_thread_.block_on(strike_off_and_remove(holder.client));
}

// Once another may have had its locks, it must not reclaim them, even after a crash.
io::Task<io::Result<void>> Service::strike_off_and_remove(const std::string& name) {
  const std::vector<ClientRef> clients = shared_->clients.all();
  const auto found = std::ranges::find(clients, name, &Client::lock_name);
  const ClientRef client = found != clients.end() ? *found : nullptr;
  const std::string recorded_name = client ? client->recorded_name : name;
  RecoveryRecord& record = shared_->record;

  if (client) client->lock()->record.reset();
  record.forget_earlier(recorded_name);
  auto written = co_await record.write_again();
  if (!written) {
    // It keeps what it holds, and so its right to reclaim that.
    if (shared_->grace.is_expected(recorded_name)) record.restore_earlier(recorded_name);
    if (client) co_await shared_->leases.record(*client);
    co_return written;
  }

  shared_->grace.forget(recorded_name);
  if (client) shared_->clients.remove_if(client, [](const ClientState&) { return true; });
  // One that is alive may have got back on the record meanwhile.
  co_await record.await_written(record.latest_change());
  co_return written;
}

}  // namespace nfs::v4
