#include "server/run/services.h"

#include <set>

namespace server::run {

io::Result<Services> Services::open(const conf::Config& config, rpc::Memory& memory,
                                    io::BlockingPool& blocking) {
  auto backend = Backend::open(config, memory, blocking);
  if (!backend) return backend.error();
  Services services;
  services.entries_.push_back({.backend = std::move(*backend)});
  return services;
}

std::vector<rpc::portmap::Offer> Services::offers(const Ports& ports) const {
  std::vector<rpc::portmap::Offer> all;
  for (const Entry& entry : entries_) {
    for (const rpc::portmap::Offer& offer : entry.backend->offers(ports)) all.push_back(offer);
  }
  return all;
}

io::Task<> Services::begin(bool locks_are_published) {
  for (const Entry& entry : entries_) co_await entry.backend->begin(locks_are_published);
}

io::Result<void> Services::reload(const conf::Config& config) {
  for (const Entry& entry : entries_) {
    if (auto reloaded = entry.backend->reload(config); !reloaded) return reloaded;
  }
  return {};
}

void Services::add_stats(stats::Snapshot& snapshot) const {
  for (const Entry& entry : entries_) entry.backend->add_stats(snapshot);
}

std::string describe_services(const conf::Config& config) {
  if (config.upstream) return "the upstream " + conf::text_of(config.upstream->addresses.front());
  std::set<std::string_view> names;
  for (const nfs::access::Export& rule : config.exports) names.insert(rule.name);
  if (names.size() == 1) return config.exports.front().name;
  return fmt::format("{} exports", names.size());
}

}  // namespace server::run
