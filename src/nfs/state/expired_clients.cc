#include "nfs/state/expired_clients.h"

namespace nfs::state {

void ExpiredClients::add(const std::string& client, std::function<bool()> try_revoke) {
  clients_[client].try_revoke = std::move(try_revoke);
}

bool ExpiredClients::add_file(const std::string& client, const fs::Handle& file) {
  const auto found = clients_.find(client);
  if (found == clients_.end()) return false;
  found->second.files.insert(file);
  files_[file][client] = false;
  return true;
}

void ExpiredClients::remove(const std::string& client) {
  const auto removed = clients_.extract(client);
  if (!removed) return;
  for (const fs::Handle& file : removed.mapped().files) unlist(client, file, false);
}

std::set<fs::Handle> ExpiredClients::try_revoke(const std::string& client) {
  const auto found = clients_.find(client);
  if (found == clients_.end()) return {};
  std::set<fs::Handle> files;
  if (found->second.try_revoke()) files = found->second.files;
  remove(client);
  for (const fs::Handle& file : files) files_[file][client] = true;
  return files;
}

void ExpiredClients::note_released(const std::string& client, const fs::Handle& file) {
  unlist(client, file, true);
}

ExpiredClients::OnFile ExpiredClients::on_file(const fs::Handle& file) const {
  const auto found = files_.find(file);
  return found == files_.end() ? OnFile() : found->second;
}

// Only if it is listed as `revoked` says.
void ExpiredClients::unlist(const std::string& client, const fs::Handle& file, bool revoked) {
  const auto listed = files_.find(file);
  if (listed == files_.end()) return;
  const auto found = listed->second.find(client);
  if (found != listed->second.end() && found->second == revoked) listed->second.erase(found);
  if (listed->second.empty()) files_.erase(listed);
}

}  // namespace nfs::state
