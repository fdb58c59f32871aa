// What is wrong with the [upstream] sections, each by itself and beside the other services.
#include <algorithm>

#include "nfs/access/rule_set.h"
#include "server/conf/draft.h"
#include "server/conf/keys.h"

namespace server::conf {
namespace {

// Places in Config::upstreams.
using SectionsOfUpstream = std::vector<size_t>;

bool has_host(const std::vector<io::Address>& addresses, const io::Address& wanted) {
  return std::any_of(addresses.begin(), addresses.end(),
                     [&](const io::Address& one) { return one.host() == wanted.host(); });
}

bool has_wildcard_for(const Listen& listen, const io::Address& address) {
  return listen.everywhere ||
         std::any_of(listen.addresses.begin(), listen.addresses.end(), [&](const auto& one) {
           return one.is_wildcard() && one.family() == address.family();
         });
}

bool is_an_upstreams(const Config& config, const io::Address& address) {
  return std::any_of(config.upstreams.begin(), config.upstreams.end(),
                     [&](const Upstream& one) { return has_host(one.listen, address); });
}

class UpstreamCheck {
 public:
  UpstreamCheck(Draft& draft, SectionsOfUpstream indexes)
      : draft_(draft), indexes_(std::move(indexes)), first_(config_.upstreams[indexes_.front()]) {}

  void share_keys() {
    share("listen", [](Upstream& one) -> auto& { return one.listen; });
    share("address", [](Upstream& one) -> auto& { return one.proxy.addresses; });
    share("mount_port", [](Upstream& one) -> auto& { return one.proxy.mount_port; });
    share("source_address", [](Upstream& one) -> auto& { return one.proxy.source_address; });
    share("reserved_port", [](Upstream& one) -> auto& { return one.proxy.reserved_port; });
    share("cache_size", [](Upstream& one) -> auto& { return one.proxy.cache.size_bytes; });
    share("cache_trust", [](Upstream& one) -> auto& { return one.proxy.cache.trust; });
  }

  void check() {
    check_addresses();
    check_listen();
    check_trust();
    check_client_rules();
  }

  const Upstream& upstream() const { return first_; }
  const Place& place_of(std::string_view key) const {
    return draft_.place_in_upstream(setter_of(key).value_or(indexes_.front()), key);
  }

 private:
  bool sets(size_t index, std::string_view key) const {
    return draft_.is_set(fmt::format("{}.{}", Draft::section_of_upstream(index), key));
  }

  std::optional<size_t> setter_of(std::string_view key) const {
    for (const size_t index : indexes_) {
      if (sets(index, key)) return index;
    }
    return std::nullopt;
  }

  template <class Field>
  void share(std::string_view key, const Field& field_of) {
    const std::optional<size_t> setter = setter_of(key);
    if (!setter) return;
    const auto& value = field_of(config_.upstreams[*setter]);
    for (const size_t index : indexes_) {
      auto& field = field_of(config_.upstreams[index]);
      if (sets(index, key) && field != value) {
        draft_.fail(draft_.place_in_upstream(index, key),
                    fmt::format("{}: [{}] has one for all its clients, and {} sets another; keep "
                                "one, or give this section another name",
                                key, first_.title(), place_of(key).text));
      }
      if (index != *setter) field = value;
    }
  }

  bool is_this_server(const io::Address& address) const {
    const Listen& listen = config_.server.listen;
    return address.port() == config_.server.tcp_port &&
           (has_host(listen.addresses, address) || is_an_upstreams(config_, address) ||
            (listen.everywhere && address.is_loopback()));
  }

  void check_addresses() {
    if (!setter_of("address") || (first_.proxy.addresses.empty() && draft_.errors.empty())) {
      draft_.fail(place_of("address"),
                  fmt::format("[{}] has no address; add address = HOST", first_.title()));
    }
    const std::optional<io::Address>& source = first_.proxy.source_address;
    for (const nfs::proxy::Target& target : first_.proxy.addresses) {
      const auto address = io::Address::parse(target.host, target.port);
      if (address && is_this_server(*address)) {
        draft_.fail(place_of("address"),
                    fmt::format("address: {} is this server itself; correct it, or change tcp_port",
                                text_of(target)));
      }
      if (address && source && source->family() != address->family()) {
        draft_.fail(place_of("source_address"),
                    fmt::format("source_address: {} cannot reach {}; use IPv4 for both, or IPv6",
                                source->host_text(), text_of(target)));
      }
    }
  }

  void check_listen() {
    const Listen& listen = config_.server.listen;
    for (const io::Address& address : first_.listen) {
      if (has_host(listen.addresses, address) || has_wildcard_for(listen, address)) continue;
      draft_.fail(place_of("listen"),
                  fmt::format("listen: the server does not listen on {}; add it to listen in "
                              "[server], or set that to *",
                              address.host_text()));
    }
  }

  void check_trust() {
    if (first_.proxy.cache.trust == io::Duration::zero()) return;
    if (first_.proxy.cache.size_bytes == 0) {
      draft_.fail(place_of("cache_trust"),
                  "cache_trust: there is no cache to trust; set cache_size, or leave this out");
    }
    const auto reads = [&](size_t index) {
      return config_.upstreams[index].proxy.policy.read_only;
    };
    if (std::none_of(indexes_.begin(), indexes_.end(), reads)) {
      draft_.fail(place_of("cache_trust"),
                  "cache_trust: it is only for clients that cannot write; set read_only = yes, or "
                  "leave this out");
    }
  }

  void check_client_rules() {
    for (const size_t index : indexes_) {
      check_clients(draft_, config_.upstreams[index].proxy.policy.clients,
                    draft_.place_in_upstream(index, "clients"));
    }
    const nfs::access::RuleSet set(config_.rules_of(first_));
    for (const auto& [entry, by] : set.hidden()) {
      draft_.warn(
          draft_.place_in_upstream(indexes_[entry.rule], "clients"),
          fmt::format("this rule of [{}] does not apply to {}, because {} at {} comes "
                      "first; change their order, or remove one",
                      first_.title(), entry.written, by.written, set.rules()[by.rule].origin));
    }
  }

  Draft& draft_;
  Config& config_ = draft_.loaded.config;
  SectionsOfUpstream indexes_;
  const Upstream& first_;
};

// Each of the server's addresses must lead to one service.
void check_division(Draft& draft, const std::vector<UpstreamCheck>& checks) {
  const Config& config = draft.loaded.config;
  std::string has_the_rest = config.is_only_proxy() ? "" : "the exports";
  std::map<io::Host, std::string> owners;
  for (const UpstreamCheck& check : checks) {
    const Upstream& upstream = check.upstream();
    const std::string title = fmt::format("[{}]", upstream.title());
    if (upstream.listen.empty() && !has_the_rest.empty()) {
      draft.fail(check.place_of("listen"),
                 fmt::format("{} needs an address of its own, to be served together with {}; add "
                             "listen = ADDRESS to it",
                             title, has_the_rest));
    }
    if (upstream.listen.empty() && has_the_rest.empty()) has_the_rest = title;
    for (const io::Address& address : upstream.listen) {
      const auto [owner, is_new] = owners.try_emplace(address.host(), title);
      if (is_new) continue;
      draft.fail(check.place_of("listen"),
                 fmt::format("listen: {} already leads to {}; give each upstream its own address",
                             address.host_text(), owner->second));
    }
  }
  const Listen& listen = config.server.listen;
  const auto is_taken = [&](const io::Address& one) { return owners.contains(one.host()); };
  if (has_the_rest.empty() || owners.empty() || listen.everywhere ||
      !std::all_of(listen.addresses.begin(), listen.addresses.end(), is_taken)) {
    return;
  }
  draft.warn(draft.place_of("server.listen"),
             fmt::format("listen: no address is left for {}; add one", has_the_rest));
}

void check_room_for_caches(Draft& draft, const std::vector<UpstreamCheck>& checks,
                           size_t pool_bytes) {
  size_t bytes = 0;
  for (const UpstreamCheck& check : checks) {
    bytes += check.upstream().proxy.cache.size_bytes;
    if (bytes <= pool_bytes) continue;
    return draft.warn(check.place_of("cache_size"),
                      fmt::format("cache_size: caches of {} in all cannot fill in a pool of {}; "
                                  "raise max_size in [pool]",
                                  rdmapool::format_size(bytes), rdmapool::format_size(pool_bytes)));
  }
}

}  // namespace

void check_upstreams(Draft& draft, const std::optional<Machine>& machine) {
  const Config& config = draft.loaded.config;
  std::map<std::string, SectionsOfUpstream> sections;
  for (size_t index = 0; index < config.upstreams.size(); ++index) {
    sections[config.upstreams[index].name].push_back(index);
  }
  std::vector<UpstreamCheck> checks;
  for (const Upstream* upstream : config.distinct_upstreams()) {
    checks.emplace_back(draft, sections[upstream->name]).share_keys();
  }
  for (UpstreamCheck& check : checks) check.check();
  check_division(draft, checks);
  if (!draft.errors.empty() || checks.empty()) return;
  if (machine) {
    check_room_for_caches(draft, checks, resolve_auto(config, *machine).pool.max_size);
  } else if (config.pool.max_size != rdmapool::kAutoMaxSize) {
    check_room_for_caches(draft, checks, config.pool.max_size);
  }
}

}  // namespace server::conf
