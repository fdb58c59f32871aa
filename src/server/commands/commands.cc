#include "server/commands/commands.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <thread>

#include "server/conf/load.h"
#include "server/doctor/doctor.h"
#include "server/report/report.h"
#include "server/run/control.h"
#include "server/run/server.h"

namespace server::commands {
namespace {

constexpr std::string_view kClearScreen = "\x1b[H\x1b[2J";

// Not through the log, whose rate limit would cut a long list short.
void complain(std::string_view severity, const std::vector<std::string>& messages) {
  for (const std::string& message : messages) {
    std::fputs(fmt::format("{}: {}\n", severity, io::printable(message)).c_str(), stderr);
  }
}

int fail(const io::Error& error) {
  io::log(io::LogLevel::kError, "{}", error.message());
  return cli::kExitFailure;
}

// The first goes through the log, so that journald shows the cause at an error's priority.
int refuse(const std::vector<std::string>& errors) {
  io::log(io::LogLevel::kError, "{}", errors.front());
  complain("error", {errors.begin() + 1, errors.end()});
  return cli::kExitBadInput;
}

int print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) {
    return 0;
  }
  return fail(io::system_error("cannot write the output"));
}

conf::Source source_of(const cli::Arguments& arguments) {
  conf::Source source{arguments.config_file, arguments.directory, arguments.overrides};
  const bool can_do_without =
      arguments.command != cli::Command::kServe || !source.overrides.empty();
  if (source.file.empty() && source.directory.empty() &&
      (!can_do_without || access(conf::kDefaultFile, F_OK) == 0)) {
    source.file = conf::kDefaultFile;
  }
  return source;
}

// `stats` only needs to find the socket, and must work while the name servers do not.
io::Result<std::vector<io::Address>> skip_look_up(std::string_view /*name*/) {
  return std::vector<io::Address>();
}

int serve(const conf::Source& source, const conf::Loaded& loaded) {
  if (!loaded.obstacles.empty()) return refuse(loaded.obstacles);
  for (const std::string& warning : loaded.warnings) io::log(io::LogLevel::kWarning, "{}", warning);
  const auto served = run::serve(source, loaded.config);
  return served ? 0 : fail(served.error());
}

int check(const cli::Arguments& arguments, const conf::Loaded& loaded) {
  complain("warning", loaded.obstacles);
  complain("warning", loaded.warnings);
  const conf::Machine machine = conf::Machine::this_one();
  const conf::Config config = conf::resolve_auto(loaded.config, machine);
  const conf::Budget budget = conf::Budget::of(config, machine);
  return print(arguments.json ? report::settings_json(config, budget)
                              : report::settings_text(config, budget));
}

int stats(const cli::Arguments& arguments, const conf::Config& config) {
  const bool redraws = arguments.watch && !arguments.json && isatty(STDOUT_FILENO) != 0;
  std::string earlier;
  for (unsigned reports = 1;; ++reports) {
    auto json = run::ask_server(
        config, arguments.json ? run::kStatsRequest : run::kStatsWithRegionsRequest);
    if (!json) return fail(json.error());
    const auto text = arguments.json ? *json : report::stats_table(*json, earlier);
    if (!text) return fail(text.error());
    const std::string_view lead = redraws ? kClearScreen : reports > 1 ? "\n" : "";
    const int status = print(std::string(lead) + *text);
    if (status != 0 || !arguments.watch || reports == arguments.count) return status;
    earlier = std::move(*json);
    std::this_thread::sleep_for(std::chrono::duration<double>(arguments.interval_seconds));
  }
}

int doctor(const conf::Loaded& loaded) {
  const auto facts = doctor::examine(loaded.config);
  if (!facts) return fail(facts.error());
  const conf::Config config = conf::resolve_auto(loaded.config, facts->machine);
  std::vector<doctor::Finding> findings = doctor::diagnose(config, *facts);
  for (const std::string& warning : loaded.warnings) {
    findings.push_back({doctor::Verdict::kWarning, "conf file", warning});
  }
  const int status = print(text_of(findings) + "\n" + doctor::mount_instructions(config, *facts));
  const auto failed = [](const auto& one) { return one.verdict == doctor::Verdict::kFailure; };
  return std::any_of(findings.begin(), findings.end(), failed) ? cli::kExitFailure : status;
}

}  // namespace

int run(const cli::Arguments& arguments) {
  conf::raise_resource_limits();
  const conf::Source source = source_of(arguments);
  const bool is_stats = arguments.command == cli::Command::kStats;
  const conf::Loaded loaded =
      conf::load(source, is_stats ? skip_look_up : conf::resolve_with_system);
  if (!loaded.errors.empty()) return refuse(loaded.errors);
  switch (arguments.command) {
    case cli::Command::kServe:
      return serve(source, loaded);
    case cli::Command::kCheck:
      return check(arguments, loaded);
    case cli::Command::kStats:
      return stats(arguments, loaded.config);
    case cli::Command::kDoctor:
      return doctor(loaded);
  }
  return cli::kExitBadInput;
}

}  // namespace server::commands
