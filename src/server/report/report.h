// What `check`, `stats`, `reload` and `selftest` print.
#pragma once

#include <string>

#include "server/conf/sizing.h"
#include "server/selftest/outcome.h"

namespace server::conf {
struct ClientRules;
struct Source;
}  // namespace server::conf

namespace server::stats {
struct Snapshot;
}  // namespace server::stats

namespace server::report {

// For people: 512 B, 4.0 KiB, 1.5 GiB.
std::string readable_size(double bytes);

// `config` has been through resolve_auto(). The text is itself a conf file with those settings.
std::string settings_json(const conf::Config& config, const conf::Budget& budget);
std::string settings_text(const conf::Config& config, const conf::Budget& budget);

std::string client_json(const conf::ClientRules& client);
std::string client_text(const conf::ClientRules& client);

std::string stats_json(const stats::Snapshot& snapshot);

// Takes what stats_json() gave. Rates and means cover the time since `earlier`, or since the
// server started if that is empty.
io::Result<std::string> stats_table(std::string_view json, std::string_view earlier = {});

std::string selftest_text(const std::vector<selftest::Outcome>& outcomes);
std::string selftest_json(const std::vector<selftest::Outcome>& outcomes);

struct ReloadOutcome {
  bool finished = true;
  std::vector<std::string> errors;  // If there are any, nothing was changed.
  std::vector<std::string> warnings;
};
std::string reload_json(const ReloadOutcome& outcome);
io::Result<ReloadOutcome> reload_outcome(std::string_view json);

// What a running server was started with. Its paths are full ones.
struct StartedWith {
  std::string file;
  std::string directory;
  std::vector<std::string> overrides;
};
std::string source_json(const conf::Source& source);
std::optional<StartedWith> source_of(std::string_view json);

}  // namespace server::report
