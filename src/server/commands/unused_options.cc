#include "server/commands/unused_options.h"

#include <algorithm>
#include <filesystem>

#include "io/file.h"
#include "io/log.h"
#include "io/text.h"
#include "server/conf/text.h"
#include "server/report/report.h"
#include "server/run/control.h"

namespace server::commands {
namespace {

// The key, and then the value.
std::pair<std::string, std::string_view> parts_of(std::string_view assignment) {
  std::string key = conf::canonical_name(io::take_until(assignment, '='));
  return {std::move(key), conf::unquote(conf::trim(assignment))};
}

// It has been found, so these have done their work.
bool finds_the_server(std::string_view key, const conf::Config& config) {
  return key == "server.state_dir" ||
         (config.is_only_proxy() && (key == "server.listen" || key == "server.tcp_port"));
}

// A file that cannot be read here counts as the same.
bool says_the_same(const std::string& file, const std::string& servers_file) {
  if (servers_file.empty()) return false;
  const auto ours = io::read_file(file);
  const auto theirs = io::read_file(servers_file);
  return !ours || !theirs || *ours == *theirs;
}

}  // namespace

Unused unused_by_server(const cli::Arguments& arguments, const conf::Config& config) {
  const bool reloads = arguments.command == cli::Command::kReload;
  if (arguments.overrides.empty() && !reloads) return {};
  const auto json = run::ask_server(config, run::kSourceRequest);
  const auto started = json ? report::source_of(*json) : std::nullopt;
  if (!started) return {};

  const std::string remedy = started->file.empty()
                                 ? "restart the server with it"
                                 : fmt::format("put the setting in {}, and reload", started->file);
  Unused unused;
  for (const std::string& assignment : arguments.overrides) {
    const std::string as_sent = io::printable(assignment);
    const auto parts = parts_of(as_sent);
    if (finds_the_server(parts.first, config)) continue;
    if (std::ranges::count(started->overrides, parts, parts_of) > 0) continue;
    (reloads ? unused.errors : unused.warnings)
        .push_back(fmt::format("--set {} cannot change a running server; {}", assignment, remedy));
  }
  if (!reloads) return unused;

  // These are only warnings, since a server in a container knows the same files by other paths.
  const std::string& file = arguments.config_file;
  if (!file.empty() && !says_the_same(file, started->file)) {
    unused.warnings.push_back(fmt::format(
        "--config {}: the server reads {}; edit that, or restart the server with this one", file,
        started->file.empty() ? "only its command line" : started->file));
  }
  const std::filesystem::path directory = arguments.directory;
  std::error_code unknown;
  if (!directory.empty() && std::filesystem::absolute(directory, unknown) != started->directory &&
      !std::filesystem::equivalent(directory, started->directory, unknown)) {
    unused.warnings.push_back(fmt::format("naming {} does not add it to a running server; {}",
                                          arguments.directory, remedy));
  }
  return unused;
}

std::vector<std::string> unused_by_selftest(const conf::Source& source) {
  std::vector<std::string> unused;
  for (const std::string& assignment : source.overrides) {
    if (parts_of(assignment).first.starts_with("rdma.")) continue;
    unused.push_back(
        fmt::format("--set {} has no effect: selftest uses only the keys of [rdma]", assignment));
  }
  return unused;
}

}  // namespace server::commands
