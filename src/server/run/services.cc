#include "server/run/services.h"

#include <algorithm>
#include <set>

#include "server/conf/text.h"
#include "server/run/export_backend.h"

namespace server::run {

io::Result<void> Services::open(const conf::Config& config, io::BlockingPool& blocking) {
  auto upstreams = find_or_open_upstreams(config);
  if (!upstreams) return upstreams.error();
  if (!config.is_only_proxy()) {
    auto exports = open_export_backend(config, blocking);
    if (!exports) return exports.error();
    exports_ = std::move(*exports);
  }
  replace_upstreams(std::move(*upstreams), config);
  return {};
}

io::Result<void> Services::reload(const conf::Config& config) {
  auto upstreams = find_or_open_upstreams(config);
  if (!upstreams) return upstreams.error();
  if (exports_) {
    if (auto reloaded = exports_->reload(config); !reloaded) return reloaded;
  }
  replace_upstreams(std::move(*upstreams), config);
  return {};
}

io::Result<std::vector<Services::Upstream>> Services::find_or_open_upstreams(
    const conf::Config& config) {
  std::vector<Upstream> wanted;
  for (const conf::Upstream* stated : config.distinct_upstreams()) {
    const auto running = std::ranges::find_if(
        upstreams_, [&](const Upstream& one) { return one.backend->can_become(*stated); });
    if (running != upstreams_.end()) {
      wanted.push_back({running->backend, stated->listen});
      continue;
    }
    auto opened = ProxyBackend::open(*stated, memory_, loops_);
    if (!opened) return opened.error();
    wanted.push_back({std::move(*opened), stated->listen});
  }
  return wanted;
}

void Services::replace_upstreams(std::vector<Upstream> wanted, const conf::Config& config) {
  for (const Upstream& upstream : wanted) std::ignore = upstream.backend->reload(config);
  const std::lock_guard lock(mutex_);
  for (const Upstream& old : upstreams_) {
    if (std::ranges::count(wanted, old.backend, &Upstream::backend) > 0) continue;
    if (!counted_by_removed_) counted_by_removed_.emplace();
    counted_by_removed_->add_counts(old.backend->retire());
  }
  upstreams_ = std::move(wanted);
}

std::vector<Services::Entry> Services::entries() const {
  std::vector<Entry> all;
  if (exports_) all.push_back({exports_});
  const std::lock_guard lock(mutex_);
  for (const Upstream& one : upstreams_) {
    all.push_back({one.backend, one.addresses, one.backend->memory_share()});
  }
  return all;
}

std::vector<rpc::portmap::Offer> Services::offers(const Ports& ports) const {
  std::vector<rpc::portmap::Offer> all;
  for (const Entry& entry : entries()) {
    for (const rpc::portmap::Offer& offer : entry.backend->offers(ports)) {
      if (std::ranges::count(all, offer) == 0) all.push_back(offer);
    }
  }
  return all;
}

io::Task<> Services::begin(bool locks_are_published) {
  const std::vector<Entry> all = entries();
  for (const Entry& entry : all) co_await entry.backend->begin(locks_are_published);
}

void Services::add_stats(stats::Snapshot& snapshot) const {
  if (exports_) exports_->add_stats(snapshot);
  const std::lock_guard lock(mutex_);
  snapshot.upstream = counted_by_removed_;
  for (const Upstream& one : upstreams_) one.backend->add_stats(snapshot);
}

std::string describe_services(const conf::Config& config) {
  std::vector<std::string> parts;
  std::set<std::string_view> names;
  for (const nfs::access::Export& rule : config.exports) names.insert(rule.name);
  if (names.size() == 1) parts.push_back(config.exports.front().name);
  if (names.size() > 1) parts.push_back(fmt::format("{} exports", names.size()));
  const std::vector<const conf::Upstream*> upstreams = config.distinct_upstreams();
  if (upstreams.size() == 1) {
    parts.push_back("the upstream " + conf::text_of(upstreams.front()->proxy.addresses.front()));
  }
  if (upstreams.size() > 1) parts.push_back(fmt::format("{} upstreams", upstreams.size()));
  return conf::join(parts, " and ");
}

}  // namespace server::run
