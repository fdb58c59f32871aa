// The table of keys: one row reads a key, shows it, and says whether a reload applies it.
#pragma once

#include <functional>
#include <variant>

#include "server/conf/values.h"

namespace server::conf {

// A setting's value, for programs (sizes in bytes, times in seconds) and as the file would say it.
struct Value {
  std::variant<bool, uint64_t, double, std::string, std::vector<std::string>> data;
  std::string text;
};

// An export's `mountpoint` that is its `path`, until the whole file has been read.
inline constexpr std::string_view kOwnPath = ".";

struct Input {
  std::string_view text;
  std::string_view base_dir;  // For relative paths.
  const Resolver& resolve;
};

// Refers to a field of the settings that it was made from, which must outlive it.
struct Key {
  std::string_view name;
  std::function<io::Result<void>(const Input&)> set;
  std::function<Value()> get;
  bool reloadable = false;
};

std::vector<Key> keys_of(ServerSettings& settings);
std::vector<Key> keys_of(rdmapool::PoolSettings& settings);
std::vector<Key> keys_of(rpc::rdma::Settings& settings);
std::vector<Key> keys_of(nfs::access::Export& settings);
std::vector<Key> keys_of(Upstream& settings);

struct Setting {
  std::string_view key;
  Value value;
  bool reloadable = false;
};

struct Section {
  std::string_view kind;
  std::string name;  // Only an export or an upstream has one.
  std::vector<Setting> settings;
  std::string read_from;  // "file:line", for a rule of the exports file.
};

std::vector<Section> describe(Config config);
Section describe_rule(nfs::access::Export rule);
Section describe_rule(Upstream section);

// Every kind of section, with root's defaults.
std::vector<Section> describe_defaults();

// The keys, like "server.tcp_port", that differ and that only a restart applies.
std::vector<std::string> keys_needing_restart(const Config& running, const Config& wanted);

}  // namespace server::conf
