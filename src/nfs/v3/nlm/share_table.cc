#include "nfs/v3/nlm/share_table.h"

namespace nfs::v3::nlm {

fs::Result<void> ShareTable::set(const io::Address& client, const Key& key, fs::OpenFile opened,
                                 const Reserve& reserve) {
  const io::Host host = client.host();
  const std::lock_guard lock(mutex_);
  size_t held = 0;
  if (const auto shares = hosts_.find(host); shares != hosts_.end()) {
    const auto earlier = shares->second.find(key);
    if (earlier != shares->second.end()) return reserve(earlier->second.open);
    held = shares->second.size();
  }
  if (size_ >= max_shares_ || held >= max_shares_ / 2) return fs::Failure::kNoSpace;
  if (auto reserved = reserve(opened); !reserved) return reserved;
  hosts_[host].emplace(key, Share{std::move(opened), client});
  ++size_;
  return {};
}

void ShareTable::remove(const io::Host& host, const Key& key) {
  Shares::node_type leaving;  // It is closed without the mutex.
  const std::lock_guard lock(mutex_);
  const auto shares = hosts_.find(host);
  if (shares == hosts_.end()) return;
  leaving = shares->second.extract(key);
  if (leaving) --size_;
  if (shares->second.empty()) hosts_.erase(shares);
}

void ShareTable::remove_host(const io::Host& host) {
  decltype(hosts_)::node_type leaving;
  const std::lock_guard lock(mutex_);
  leaving = hosts_.extract(host);
  if (leaving) size_ -= leaving.mapped().size();
}

size_t ShareTable::remove_unless(const std::function<bool(const fs::Handle&)>& is_exported) {
  std::vector<Shares::node_type> leaving;
  const std::lock_guard lock(mutex_);
  for (auto& [host, shares] : hosts_) {
    for (auto next = shares.begin(); next != shares.end();) {
      const auto at = next++;
      if (!is_exported(at->first.file)) leaving.push_back(shares.extract(at));
    }
  }
  std::erase_if(hosts_, [](const auto& entry) { return entry.second.empty(); });
  size_ -= leaving.size();
  return leaving.size();
}

void ShareTable::for_each(const state::VisitHeld& visit) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [host, shares] : hosts_) {
    for (const auto& [key, share] : shares) {
      visit({.kind = state::Held::Kind::kShare,
             .file = key.file,
             .owner = {share.client.host_text()},
             .pin = share.open.pin(),
             .access = share.open.access(),
             .deny = share.open.deny()});
    }
  }
}

std::set<fs::Handle> ShareTable::files_of(const io::Host& host) const {
  std::set<fs::Handle> files;
  const std::lock_guard lock(mutex_);
  const auto shares = hosts_.find(host);
  if (shares == hosts_.end()) return files;
  for (const auto& [key, share] : shares->second) files.insert(key.file);
  return files;
}

size_t ShareTable::size() const {
  const std::lock_guard lock(mutex_);
  return size_;
}

}  // namespace nfs::v3::nlm
