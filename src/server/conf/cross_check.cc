#include <algorithm>
#include <deque>
#include <filesystem>

#include "server/conf/draft.h"
#include "server/conf/sizing.h"

namespace server::conf {
namespace {

// The library's message names the keys, and the first that the file sets gives the line.
const Place& place_named_in(const Draft& draft, std::string_view message) {
  std::string first = "pool";
  size_t first_at = std::string_view::npos;
  for (const std::string_view name : rdmapool::option_names()) {
    const std::string key = fmt::format("pool.{}", name);
    if (draft.is_set(key) && message.find(name) < first_at) {
      first = key;
      first_at = message.find(name);
    }
  }
  return draft.place_of(first);
}

void check_preallocation(Draft& draft, const Machine& machine) {
  const rdmapool::PoolSettings pool = resolve_auto(draft.loaded.config, machine).pool;
  if (pool.preallocate <= pool.max_size) {
    if (const auto problem = preallocation_problem(draft.loaded.config, machine)) {
      draft.loaded.obstacles.push_back(Draft::at(draft.place_of("pool.preallocate"), *problem));
    }
    return;
  }
  draft.fail(draft.place_of("pool.preallocate"),
             fmt::format("preallocate: it is more than the {} that max_size = auto comes to here; "
                         "lower it, or raise the lock limit or max_size",
                         rdmapool::format_size(pool.max_size)));
}

void check_pool(Draft& draft, const std::optional<Machine>& machine) {
  const Config& config = draft.loaded.config;
  rdmapool::PoolSettings uncapped = config.pool;
  uncapped.max_size = rdmapool::kAutoMaxSize;
  if (config.pool.max_size != rdmapool::kAutoMaxSize && validate(uncapped) &&
      config.pool.max_size < smallest_max_size(config)) {
    return draft.fail(
        draft.place_of("pool.max_size"),
        fmt::format("max_size: {} has no room for a connection and a full-size call; the smallest "
                    "value that works is {}",
                    rdmapool::format_size(config.pool.max_size),
                    rdmapool::format_size(smallest_max_size(config))));
  }
  if (const auto valid = validate(config.pool); !valid) {
    draft.fail(place_named_in(draft, valid.error().message()), valid.error().message());
  } else if (machine) {
    check_preallocation(draft, *machine);
  }
}

void check_server(Draft& draft) {
  const ServerSettings& server = draft.loaded.config.server;
  if (server.rdma == RdmaMode::kRequired && server.listen.is_loopback_only()) {
    draft.loaded.warnings.push_back(
        Draft::at(draft.place_of("server.rdma"),
                  "rdma: it is required, but cannot listen on a loopback address; set listen"));
  }
  const uint16_t port = server.metrics ? server.metrics->port() : 0;
  if (port != 0 &&
      (port == server.tcp_port || port == server.mount_port || port == server.nlm_port)) {
    draft.fail(draft.place_of("server.metrics"),
               fmt::format("metrics: port {} also serves NFS; choose another", port));
  }
}

// Whoever can write in one of these decides where `file` is: the folder of each symlink on the way,
// and last the file itself, which may not exist yet.
std::vector<std::string> places_that_lead_to(const std::filesystem::path& file) {
  constexpr size_t kMostLinks = 40;  // The kernel gives up there too.
  std::vector<std::string> places;
  std::deque<std::filesystem::path> names(file.begin(), file.end());
  std::filesystem::path reached;
  for (size_t links = 0; !names.empty() && links <= kMostLinks;) {
    const std::filesystem::path next = (reached / names.front()).lexically_normal();
    if (names.front() == "..") places.push_back(next);  // What it leaves could become a symlink.
    names.pop_front();
    std::error_code is_no_link;
    const std::filesystem::path target = std::filesystem::read_symlink(next, is_no_link);
    if (is_no_link) {
      reached = next;
    } else {
      ++links;
      places.push_back(reached);
      names.insert(names.begin(), target.begin(), target.end());
    }
  }
  places.push_back(reached);
  return places;
}

bool lets_clients_write(const nfs::access::Export& rule) {
  return !rule.refuse && std::ranges::any_of(rule.sec, [&](const nfs::access::Flavor& flavor) {
    return !flavor.read_only.value_or(rule.read_only);
  });
}

// A client that could write there could erase its tracks, or have root write through a symlink.
void check_audit_log(Draft& draft) {
  const Config& config = draft.loaded.config;
  const std::string& stated = config.server.audit_log;
  if (stated.empty()) return;
  const std::vector<std::string> places = places_that_lead_to(stated);
  const Place& place = draft.place_of("server.audit_log");
  const nfs::access::Export* readable = nullptr;
  for (const nfs::access::Export& rule : config.exports) {
    const auto is_inside = [&](const std::string& one) { return draft.holds(rule, one); };
    if (rule.path.empty() || std::ranges::none_of(places, is_inside)) continue;
    if (lets_clients_write(rule)) {
      return draft.fail(place, fmt::format("audit_log: it is inside the export {}, whose clients "
                                           "could change it; choose a place outside {}",
                                           rule.name, rule.path));
    }
    readable = &rule;
  }
  if (readable == nullptr) return;
  draft.warn(place, fmt::format("audit_log: it is inside the export {}, whose clients may be able "
                                "to read it; choose a place outside {}",
                                readable->name, readable->path));
}

}  // namespace

void cross_check(Draft& draft, const std::optional<Machine>& machine) {
  const Config& config = draft.loaded.config;
  check_server(draft);
  check_pool(draft, machine);
  check_rules(draft);
  check_audit_log(draft);
  check_upstreams(draft, machine);
  if (config.upstreams.empty() && config.exports.empty()) {
    draft.loaded.obstacles.push_back(Draft::at(draft.whole,
                                               "there is nothing to serve; add an [export /name] "
                                               "or an [upstream] section, or set exports_file"));
  }
}

}  // namespace server::conf
