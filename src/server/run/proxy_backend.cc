#include "server/run/proxy_backend.h"

#include <algorithm>

#include "nfs/access/rule_set.h"
#include "nfs/numbers.h"
#include "nfs/v3/nlm/refusing_program.h"

namespace server::run {
namespace {

class ProxyPrograms final : public rpc::ProgramSet {
 public:
  explicit ProxyPrograms(nfs::proxy::Proxy& proxy) : forwarders_(proxy.make_programs()) {}

  std::vector<rpc::Program*> all() override {
    std::vector<rpc::Program*> programs = forwarders_->all();
    programs.push_back(nlm_.get());
    return programs;
  }

  rpc::Authenticator* authenticator_for(const rpc::CallHeader& header) const override {
    return forwarders_->authenticator_for(header);
  }

 private:
  std::unique_ptr<rpc::ProgramSet> forwarders_;
  std::unique_ptr<rpc::Program> nlm_ = nfs::v3::nlm::make_refusing_program();
};

}  // namespace

io::Result<std::shared_ptr<ProxyBackend>> ProxyBackend::open(
    const conf::Upstream& upstream, rpc::Memory& memory,
    std::shared_ptr<nfs::proxy::LoopDetector> loops) {
  auto proxy = nfs::proxy::Proxy::create(upstream.proxy, memory, std::move(loops));
  if (!proxy) return proxy.error();
  return std::make_shared<ProxyBackend>(upstream.name, std::move(*proxy));
}

bool ProxyBackend::can_become(const conf::Upstream& upstream) const {
  return upstream.name == name_ && upstream.proxy.connects_like(proxy_->first_settings());
}

nfs::proxy::Stats ProxyBackend::retire() {
  const nfs::proxy::Stats counted = proxy_->stats();
  proxy_->set_cache({});
  return counted;
}

std::unique_ptr<rpc::ProgramSet> ProxyBackend::make_programs() {
  return std::make_unique<ProxyPrograms>(*proxy_);
}

std::vector<rpc::portmap::Offer> ProxyBackend::offers(const Ports& ports) const {
  std::vector<rpc::portmap::Offer> offers = version_3_offers(ports);
  offers.push_back({nfs::kNfsProgram, 4, ports.nfs});
  return offers;
}

io::Result<void> ProxyBackend::reload(const conf::Config& config) {
  const conf::Upstream& upstream =
      *std::ranges::find(config.upstreams, name_, &conf::Upstream::name);
  proxy_->set_policy(nfs::access::combine_rules(config.rules_of(upstream), client_names_).front());
  proxy_->set_cache(upstream.proxy.cache);
  const size_t upstreams = config.distinct_upstreams().size();
  memory_share_->resize(rpc::MemoryBudget::of(config.pool),
                        upstreams + (config.is_only_proxy() ? 0 : 1), upstreams);
  return {};
}

void ProxyBackend::add_stats(stats::Snapshot& snapshot) const {
  const nfs::proxy::Stats now = proxy_->stats();
  snapshot.upstreams.push_back({name_, conf::text_of(proxy_->first_settings().addresses.front()),
                                now, memory_share_->held_bytes(), memory_share_->limit_bytes()});
  if (!snapshot.upstream) snapshot.upstream.emplace();
  snapshot.upstream->add_counts(now);
  snapshot.upstream->add_levels(now);
}

}  // namespace server::run
