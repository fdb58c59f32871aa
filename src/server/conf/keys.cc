#include "server/conf/keys.h"

#include <algorithm>
#include <cctype>
#include <limits>

#include "server/conf/flavors.h"
#include "server/conf/text.h"

namespace server::conf {
namespace {

using Milliseconds = std::chrono::milliseconds;
using namespace std::chrono_literals;

constexpr uint32_t kMaxWorkers = 256;
constexpr uint32_t kMaxConnections = 1 << 20;
constexpr uint16_t kDefaultMetricsPort = 20050;

Value word_value(std::string_view word) { return {std::string(word), std::string(word)}; }
Value flag_value(bool flag) { return {flag, flag ? "yes" : "no"}; }
Value number_value(uint64_t number) { return {number, std::to_string(number)}; }
Value size_value(size_t bytes) { return {uint64_t{bytes}, rdmapool::format_size(bytes)}; }
Value list_value(const std::vector<std::string>& items) { return {items, join(items)}; }

Value time_value(Milliseconds time) {
  if (time % 1s != 0s) {
    return {std::chrono::duration<double>(time).count(), fmt::format("{}ms", time.count())};
  }
  return {static_cast<uint64_t>(time / 1s), fmt::format("{}s", time / 1s)};
}

Value path_value(const std::string& path) {
  if (path.find_first_of(" \t") == std::string::npos) return word_value(path);
  return {path, fmt::format("{0}{1}{0}", path.find('"') == std::string::npos ? '"' : '\'', path)};
}

// No scalar contains # or ;, so there one starts a comment even with no blank before it.
std::string_view scalar_of(const Input& input) {
  const size_t mark = input.text.find_first_of("#;");
  const bool is_inside_number =
      mark != std::string_view::npos && input.text.find_first_of("0123456789", mark) == mark + 1;
  return trim(is_inside_number ? input.text : input.text.substr(0, mark));
}

template <class Field, class Parsed>
io::Result<void> store(Field& field, io::Result<Parsed> parsed) {
  if (!parsed) return parsed.error();
  field = static_cast<Field>(std::move(*parsed));
  return {};
}

Key reloadable(Key key) {
  key.reloadable = true;
  return key;
}

Key flag_key(std::string_view name, bool& field) {
  return {name,
          [&field](const Input& input) { return store(field, parse_boolean(scalar_of(input))); },
          [&field] { return flag_value(field); }};
}

template <class Number>
Key number_key(std::string_view name, Number& field, uint64_t least,
               uint64_t most = std::numeric_limits<Number>::max()) {
  return {name,
          [&field, least, most](const Input& input) {
            return store(field, parse_number(scalar_of(input), least, most));
          },
          [&field] { return number_value(field); }};
}

template <class Number>
Key number_or_auto_key(std::string_view name, Number& field, uint64_t most) {
  return {name,
          [&field, most](const Input& input) -> io::Result<void> {
            const std::string_view text = scalar_of(input);
            if (canonical_name(text) == "auto")
              return store(field, io::Result<uint32_t>(kAutomatic));
            const auto stored = store(field, parse_number(text, 1, most));
            if (!stored) return invalid(fmt::format("{}, or auto", stored.error().message()));
            return {};
          },
          [&field] { return field == kAutomatic ? word_value("auto") : number_value(field); }};
}

template <class Time>
Key time_key(std::string_view name, Time& field, Milliseconds least) {
  return {name,
          [&field, least](const Input& input) -> io::Result<void> {
            auto time = rdmapool::parse_duration(scalar_of(input));
            if (time && (*time < least || *time > 1h)) {
              return invalid(fmt::format("{} is out of range; write a time from {} to 1h",
                                         input.text, time_value(least).text));
            }
            return store(field, std::move(time));
          },
          [&field] { return time_value(std::chrono::duration_cast<Milliseconds>(field)); }};
}

Key path_key(std::string_view name, std::string& field) {
  return {
      name,
      [&field](const Input& input) { return store(field, parse_path(input.text, input.base_dir)); },
      [&field] { return path_value(field); }};
}

using Words = std::vector<std::string_view>;

// Any spelling of "no" stands for the word "off", and of "yes" for a lone word before it.
io::Result<size_t> parse_choice(std::string_view text, const Words& words) {
  std::string word = canonical_name(text);
  if (const auto yes = parse_boolean(text); yes && (!*yes || words.size() == 2)) {
    word = *yes ? words.front() : "off";
  }
  const auto found = std::find(words.begin(), words.end(), word);
  if (found != words.end()) return static_cast<size_t>(found - words.begin());
  const std::vector<std::string> choices(words.begin(), words.end() - 1);
  return invalid(
      fmt::format("'{}' is not a choice; write {} or {}", text, join(choices), words.back()));
}

// `words` are in the order of the enumerators.
template <class Enum>
Key choice_key(std::string_view name, Enum& field, const Words& words) {
  return {name,
          [&field, words](const Input& input) {
            return store(field, parse_choice(scalar_of(input), words));
          },
          [&field, words] { return word_value(words.at(static_cast<size_t>(field))); }};
}

Key listen_key(Listen& field) {
  return {"listen",
          [&field](const Input& input) {
            return store(field, parse_listen(input.text, input.resolve));
          },
          [&field] {
            std::vector<std::string> hosts;
            if (field.everywhere) hosts.emplace_back("*");
            for (const io::Address& address : field.addresses) hosts.push_back(address.host_text());
            return list_value(hosts);
          }};
}

Key versions_key(Versions& field) {
  return {"versions",
          [&field](const Input& input) { return store(field, parse_versions(scalar_of(input))); },
          [&field] {
            std::vector<std::string> names;
            if (field.v3) names.emplace_back("3");
            if (field.v4_1) names.emplace_back("4.1");
            if (field.v4_2) names.emplace_back("4.2");
            return list_value(names);
          }};
}

io::Result<std::optional<io::Address>> parse_metrics(std::string_view text) {
  using Parsed = std::optional<io::Address>;
  const bool is_number = text.find_first_not_of("0123456789") == std::string_view::npos;
  std::string spelled(text);
  if (const auto yes = parse_boolean(text)) {
    if (!*yes) return Parsed();
    spelled = "127.0.0.1";
  } else if (is_number) {
    spelled.insert(0, "127.0.0.1:");
  } else if (text.starts_with('*')) {
    spelled.replace(0, 1, "0.0.0.0");
  }
  const auto where = parse_host_and_port(spelled, kDefaultMetricsPort);
  if (!where) return where.error();
  const bool is_localhost = canonical_name(where->host) == "localhost";
  const Parsed address = io::Address::parse(is_localhost ? "127.0.0.1" : where->host, where->port);
  if (address) return address;
  return invalid(fmt::format("'{}' is not an address; write off, or one like 127.0.0.1:{}", text,
                             kDefaultMetricsPort));
}

Key metrics_key(std::optional<io::Address>& field) {
  return {"metrics",
          [&field](const Input& input) { return store(field, parse_metrics(scalar_of(input))); },
          [&field] { return word_value(field ? field->text() : "off"); }};
}

Key clients_key(nfs::access::ClientList& field) {
  return {"clients",
          [&field](const Input& input) {
            return store(field, parse_clients(input.text, input.resolve));
          },
          [&field] {
            std::vector<std::string> items = field.spelling;
            if (field.this_machine) items.insert(items.begin(), "this-machine");
            return list_value(items);
          },
          true};
}

io::Result<uint32_t> parse_inline_size(std::string_view text) {
  using rpc::rdma::Settings;
  const auto bytes = rdmapool::parse_size(text);
  if (!bytes) return bytes.error();
  if (*bytes == 0 || *bytes > Settings::kMaxInlineBytes ||
      *bytes % Settings::kInlineUnitBytes != 0) {
    return invalid(fmt::format("'{}' cannot be offered to clients; write a multiple of {} up to {}",
                               text, rdmapool::format_size(Settings::kInlineUnitBytes),
                               rdmapool::format_size(Settings::kMaxInlineBytes)));
  }
  return static_cast<uint32_t>(*bytes);
}

// InfiniBand's code for the time, as other RDMA tools take it, or a time with a unit.
io::Result<uint64_t> parse_ack_timeout(std::string_view text) {
  constexpr uint64_t kMost = rpc::rdma::Settings::kMaxAckTimeout;
  constexpr auto kUnit = 4096ns;
  if (auto code = parse_number(text, 1, kMost)) return code;
  const auto time = rdmapool::parse_duration(text);
  if (time && std::isalpha(static_cast<unsigned char>(text.back())) != 0 && *time > 0ms) {
    for (uint64_t code = 1; code <= kMost; ++code) {
      if (std::chrono::floor<Milliseconds>(kUnit * (int64_t{1} << code)) >= *time) return code;
    }
  }
  return invalid(
      fmt::format("'{}' is not a timeout; write a time such as 67ms, or the card's code "
                  "for one, from 1 to {}",
                  text, kMost));
}

// A bare number would be seconds in this file, and microseconds in Linux's key of the same name.
io::Result<std::chrono::microseconds> parse_busy_poll(std::string_view text) {
  constexpr std::chrono::microseconds kLongest = 1s;
  if (const auto yes = parse_boolean(text); yes && !*yes) return 0us;
  const std::string spelled = canonical_name(text);
  for (const std::string_view unit : {"us", "usec", "µs", "μs"}) {
    if (!spelled.ends_with(unit)) continue;
    const auto count =
        parse_number(trim(text.substr(0, text.size() - unit.size())), 0, kLongest.count());
    if (count) return std::chrono::microseconds(*count);
  }
  const auto time = rdmapool::parse_duration(text);
  if (time && spelled.ends_with('s') && *time <= kLongest) return std::chrono::microseconds(*time);
  return invalid(fmt::format(
      "'{}' is not a time to poll for; write 0, or up to 1s with its unit, such as 50us", text));
}

Key busy_poll_key(std::chrono::microseconds& field) {
  return {"busy_poll",
          [&field](const Input& input) { return store(field, parse_busy_poll(scalar_of(input))); },
          [&field]() -> Value {
            if (field == 0us) return number_value(0);
            return {std::chrono::duration<double>(field).count(),
                    fmt::format("{}us", field.count())};
          }};
}

Key byte_or_auto_key(std::string_view name, std::optional<uint8_t>& field,
                     io::Result<uint64_t> (*parse)(std::string_view)) {
  return {name,
          [&field, parse](const Input& input) -> io::Result<void> {
            const std::string_view text = scalar_of(input);
            if (canonical_name(text) == "auto") {
              field.reset();
              return {};
            }
            const auto number = parse(text);
            if (!number) return invalid(fmt::format("{}, or auto", number.error().message()));
            field = static_cast<uint8_t>(*number);
            return {};
          },
          [&field] { return field ? number_value(*field) : word_value("auto"); }};
}

io::Result<std::vector<nfs::proxy::Target>> parse_upstreams(std::string_view text) {
  std::vector<nfs::proxy::Target> upstreams;
  for (const std::string_view item : split_list(text)) {
    auto upstream = parse_host_and_port(item, nfs::proxy::kNfsPort);
    if (!upstream) return upstream.error();
    if (upstream->port == 0) return invalid("the port is 0; leave it out, or write 2049");
    upstreams.push_back(std::move(*upstream));
  }
  return upstreams;
}

Key upstreams_key(std::vector<nfs::proxy::Target>& field) {
  return {"address",
          [&field](const Input& input) { return store(field, parse_upstreams(input.text)); },
          [&field] {
            std::vector<std::string> items;
            items.reserve(field.size());
            for (const nfs::proxy::Target& upstream : field) items.push_back(text_of(upstream));
            return list_value(items);
          }};
}

Key upstream_listen_key(std::vector<io::Address>& field) {
  const auto set = [&field](const Input& input) -> io::Result<void> {
    auto listen = parse_listen(input.text, input.resolve);
    if (!listen) return listen.error();
    const std::vector<io::Address>& addresses = listen->addresses;
    if (std::any_of(addresses.begin(), addresses.end(), std::mem_fn(&io::Address::is_wildcard)) ||
        (listen->everywhere && listen->spelling.size() > 1)) {
      return invalid("list single addresses, or write just * for all that the others leave");
    }
    field = addresses;
    return {};
  };
  const auto get = [&field] {
    std::vector<std::string> hosts;
    if (field.empty()) hosts.emplace_back("*");
    for (const io::Address& address : field) hosts.push_back(address.host_text());
    return list_value(hosts);
  };
  return {"listen", set, get};
}

Key source_address_key(std::optional<io::Address>& field) {
  const auto set = [&field](const Input& input) -> io::Result<void> {
    std::string_view text = scalar_of(input);
    if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
    field = io::Address::parse(text);
    if (field && field->is_wildcard()) {
      field.reset();
    } else if (!field && canonical_name(text) != "auto") {
      return invalid(fmt::format(
          "'{}' is not an address; write one of this machine's, with no port, or auto", text));
    }
    return {};
  };
  return {"source_address", set,
          [&field] { return word_value(field ? field->host_text() : "auto"); }};
}

Key cache_size_key(size_t& field) {
  const auto set = [&field](const Input& input) -> io::Result<void> {
    constexpr size_t kLeastBytes = size_t{1} << 20;
    constexpr size_t kMostBytes = size_t{1} << 50;
    const std::string_view text = scalar_of(input);
    const auto yes = parse_boolean(text);
    auto bytes = rdmapool::parse_size(yes && !*yes ? "0" : text);
    if (bytes && *bytes != 0 && (*bytes < kLeastBytes || *bytes > kMostBytes)) {
      return invalid(fmt::format(
          "{} is out of range; write a size from 1M to 1024T, or 0 for no cache", text));
    }
    return store(field, std::move(bytes));
  };
  return {"cache_size", set, [&field] { return size_value(field); }};
}

Key squash_key(nfs::access::IdentityMap& map) {
  return reloadable(choice_key("squash", map.squash, {"root", "all", "none"}));
}

Key id_key(std::string_view name, uint32_t& field) {
  return reloadable(
      {name, [&field](const Input& input) { return store(field, parse_id(scalar_of(input))); },
       [&field] { return number_value(field); }});
}

Key optional_path_key(std::string_view name, std::string& field, std::string_view example) {
  const auto set = [&field, example](const Input& input) -> io::Result<void> {
    const auto yes = parse_boolean(scalar_of(input));
    if (yes && *yes) return invalid(fmt::format("it takes a path, such as {}, or none", example));
    if (!yes && canonical_name(scalar_of(input)) != "none") {
      return store(field, parse_path(input.text, input.base_dir));
    }
    field.clear();
    return {};
  };
  return {name, set, [&field] { return field.empty() ? word_value("none") : path_value(field); }};
}

Key mountpoint_key(nfs::access::Export& settings) {
  const auto set = [&settings](const Input& input) -> io::Result<void> {
    const auto yes = parse_boolean(scalar_of(input));
    if (yes) {
      settings.mountpoint = *yes ? kOwnPath : "";
      return {};
    }
    if (input.text.starts_with('/')) return store(settings.mountpoint, parse_path(input.text, ""));
    return invalid(fmt::format("'{}' is not a choice; write yes, no or a full path", input.text));
  };
  const auto get = [&settings] {
    if (settings.mountpoint.empty()) return word_value("no");
    return settings.mountpoint == settings.path ? word_value("yes")
                                                : path_value(settings.mountpoint);
  };
  return {"mountpoint", set, get};
}

Key sec_key(std::vector<nfs::access::Flavor>& field) {
  return {"sec",
          [&field](const Input& input) { return store(field, parse_flavors(scalar_of(input))); },
          [&field] { return list_value(words_of(field)); }};
}

template <class Settings>
Section section_of(std::string_view kind, Settings& settings, std::string name = {}) {
  Section section{kind, std::move(name)};
  for (const Key& key : keys_of(settings)) {
    section.settings.push_back({key.name, key.get(), key.reloadable});
  }
  return section;
}

}  // namespace

std::vector<Key> keys_of(ServerSettings& settings) {
  return {
      listen_key(settings.listen),
      choice_key("rdma", settings.rdma, {"auto", "required", "off"}),
      number_key("rdma_port", settings.rdma_port, 1),
      number_key("tcp_port", settings.tcp_port, 0),
      number_key("mount_port", settings.mount_port, 0),
      number_key("nlm_port", settings.nlm_port, 0),
      choice_key("portmap", settings.portmap, {"auto", "off"}),
      number_or_auto_key("workers", settings.workers, kMaxWorkers),
      path_key("state_dir", settings.state_dir),
      versions_key(settings.versions),
      time_key("lease", settings.lease, 5s),
      time_key("grace", settings.grace, 0s),
      reloadable(
          choice_key("log_level", settings.log_level, {"error", "warning", "info", "debug"})),
      reloadable(flag_key("log_timestamps", settings.log_timestamps)),
      reloadable(optional_path_key("audit_log", settings.audit_log, "/var/log/nfs-audit.log")),
      metrics_key(settings.metrics),
      reloadable(choice_key("metrics_labels", settings.metrics_labels,
                            {"off", "exports", "clients", "all"})),
      choice_key("io_uring", settings.io_uring, {"auto", "off"}),
      number_key("max_connections", settings.max_connections, 1, kMaxConnections),
      time_key("stall_timeout", settings.stall_timeout, 100ms),
      reloadable(time_key("drain_timeout", settings.drain_timeout, 0s)),
      reloadable(optional_path_key("exports_file", settings.exports_file, "/etc/exports")),
      reloadable(flag_key("exports_file_manage_gids", settings.exports_file_manage_gids)),
      reloadable(path_key("keytab", settings.keytab)),
  };
}

std::vector<Key> keys_of(rdmapool::PoolSettings& settings) {
  const auto key = [&settings](std::string_view name, std::function<Value()> get) {
    const auto set = [&settings, name](const Input& input) {
      return rdmapool::set_option(settings, name, scalar_of(input));
    };
    return Key{name, set, std::move(get)};
  };
  const auto size_key = [&key](std::string_view name, const size_t& field) {
    return key(name, [&field] { return size_value(field); });
  };
  const auto max_size = [&settings] {
    const bool is_auto = settings.max_size == rdmapool::kAutoMaxSize;
    return is_auto ? word_value("auto") : size_value(settings.max_size);
  };
  const auto numa_node = [&settings] {
    return settings.numa_node ? number_value(*settings.numa_node) : word_value("any");
  };
  return {
      key("strategy", [&settings] { return word_value(to_string(settings.strategy)); }),
      size_key("region_size", settings.region_size),
      reloadable(size_key("max_unused", settings.max_unused)),
      reloadable(key("max_size", max_size)),
      reloadable(size_key("preallocate", settings.preallocate)),
      reloadable(key("trim_delay", [&settings] { return time_value(settings.trim_delay); })),
      key("huge_pages", [&settings] { return word_value(to_string(settings.huge_pages)); }),
      key("numa_node", numa_node),
      reloadable(size_key("thread_cache", settings.thread_cache)),
      key("page_align", [&settings] { return flag_value(settings.page_align); }),
  };
}

std::vector<Key> keys_of(rpc::rdma::Settings& settings) {
  const auto set_inline_size = [&settings](const Input& input) {
    return store(settings.inline_bytes, parse_inline_size(scalar_of(input)));
  };
  return {
      number_key("credits", settings.credits, 1, rpc::rdma::Settings::kMaxCredits),
      {"inline_size", set_inline_size, [&settings] { return size_value(settings.inline_bytes); }},
      flag_key("shared_receive_queue", settings.shared_receive_queue),
      flag_key("remote_invalidation", settings.remote_invalidation),
      byte_or_auto_key("tos", settings.tos,
                       [](std::string_view text) { return parse_number(text, 0, UINT8_MAX); }),
      byte_or_auto_key("ack_timeout", settings.ack_timeout, parse_ack_timeout),
      flag_key("relaxed_ordering", settings.relaxed_ordering),
      flag_key("numa_affinity", settings.numa_affinity),
      busy_poll_key(settings.busy_poll),
  };
}

std::vector<Key> keys_of(nfs::access::Export& settings) {
  return {
      reloadable(path_key("path", settings.path)),
      clients_key(settings.clients),
      reloadable(flag_key("read_only", settings.read_only)),
      squash_key(settings.identities),
      id_key("anon_uid", settings.identities.anon_uid),
      id_key("anon_gid", settings.identities.anon_gid),
      reloadable(sec_key(settings.sec)),
      reloadable(flag_key("secure", settings.secure)),
      reloadable(flag_key("manage_gids", settings.manage_gids)),
      reloadable(choice_key("delegations", settings.delegations, {"read", "off"})),
      reloadable(flag_key("sync", settings.sync)),
      reloadable(flag_key("crossmnt", settings.crossmnt)),
      reloadable(mountpoint_key(settings)),
      reloadable(flag_key("insecure_locks", settings.insecure_locks)),
      reloadable(flag_key("refuse", settings.refuse)),
  };
}

std::vector<Key> keys_of(Upstream& settings) {
  nfs::proxy::Settings& proxy = settings.proxy;
  return {
      reloadable(upstreams_key(proxy.addresses)),
      reloadable(upstream_listen_key(settings.listen)),
      reloadable(number_or_auto_key("mount_port", proxy.mount_port, UINT16_MAX)),
      reloadable(source_address_key(proxy.source_address)),
      reloadable(flag_key("reserved_port", proxy.reserved_port)),
      reloadable(cache_size_key(proxy.cache.size_bytes)),
      reloadable(time_key("cache_trust", proxy.cache.trust, 0s)),
      clients_key(proxy.policy.clients),
      reloadable(flag_key("read_only", proxy.policy.read_only)),
      squash_key(proxy.policy.identities),
      id_key("anon_uid", proxy.policy.identities.anon_uid),
      id_key("anon_gid", proxy.policy.identities.anon_gid),
      reloadable(flag_key("secure", proxy.policy.secure)),
      reloadable(flag_key("refuse", proxy.policy.refuse)),
  };
}

std::vector<Section> describe(Config config) {
  std::vector<Section> sections{section_of("server", config.server),
                                section_of("pool", config.pool), section_of("rdma", config.rdma)};
  for (Upstream& one : config.upstreams) sections.push_back(describe_rule(std::move(one)));
  for (nfs::access::Export& one : config.exports) sections.push_back(describe_rule(std::move(one)));
  return sections;
}

Section describe_rule(nfs::access::Export rule) {
  Section section = section_of("export", rule, rule.name);
  if (rule.is_from_exports_file) section.read_from = rule.origin;
  return section;
}

Section describe_rule(Upstream section) { return section_of("upstream", section, section.name); }

std::vector<Section> describe_defaults() {
  return describe({.server = {.state_dir = "/var/lib/nfs-rdma-proxy"},
                   .exports = {{.name = "/"}},
                   .upstreams = {Upstream()}});
}

std::vector<std::string> keys_needing_restart(const Config& running, const Config& wanted) {
  std::vector<std::string> keys;
  const std::vector<Section> before = describe(running);
  for (const Section& section : describe(wanted)) {
    // A reload applies all of their keys.
    if (section.kind == "export" || section.kind == "upstream") continue;
    const auto same = std::find_if(before.begin(), before.end(), [&](const Section& other) {
      return other.kind == section.kind && other.name == section.name;
    });
    for (size_t i = 0; same != before.end() && i < section.settings.size(); ++i) {
      const Setting& setting = section.settings[i];
      if (!setting.reloadable && setting.value.text != same->settings[i].value.text) {
        keys.push_back(fmt::format("{}.{}", section.kind, setting.key));
      }
    }
  }
  return keys;
}

}  // namespace server::conf
