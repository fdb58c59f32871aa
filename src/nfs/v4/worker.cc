#include "nfs/v4/worker.h"

namespace nfs::v4 {

ClientRef Worker::find_client(ClientId id) {
  std::weak_ptr<Client>& recent =
      recent_clients_[static_cast<uint64_t>(id) % recent_clients_.size()];
  ClientRef client = recent.lock();
  if (!client || client->id != id) recent = client = shared.clients.find(id);
  return client;
}

const std::shared_ptr<const PseudoRoot>& Worker::pseudo_root() {
  if (!pseudo_root_ || pseudo_root_->edition() != files.exports_edition()) {
    pseudo_root_ = shared.pseudo_root_of(files);
  }
  return pseudo_root_;
}

void Worker::bind_backchannel(const ClientRef& client, const std::shared_ptr<Session>& session,
                              rpc::Connection& connection) {
  session->bind_backchannel(connection);
  if (connection.is_closed()) return;
  std::vector<Backchannel>& bound = backchannels_[connection.id()];
  std::erase_if(bound, [&](const Backchannel& earlier) {
    const std::shared_ptr<Session> its_session = earlier.session.lock();
    return !its_session || its_session == session;
  });
  bound.push_back({client, session});
}

void Worker::unbind_backchannels(const rpc::Connection& closed) {
  const auto bound = backchannels_.extract(closed.id());
  if (bound.empty()) return;
  for (const Backchannel& backchannel : bound.mapped()) {
    const ClientRef client = backchannel.client.lock();
    const std::shared_ptr<Session> session = backchannel.session.lock();
    if (!client || !session) continue;
    const Client::Locked state = client->lock();
    session->unbind_backchannel(closed.id());
  }
}

}  // namespace nfs::v4
