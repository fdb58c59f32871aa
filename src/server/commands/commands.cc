#include "server/commands/commands.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "nfs/local/local_exports.h"
#include "rpc/rdma/addresses.h"
#include "server/commands/unused_options.h"
#include "server/conf/client_rules.h"
#include "server/conf/load.h"
#include "server/doctor/doctor.h"
#include "server/report/locks.h"
#include "server/report/report.h"
#include "server/run/control.h"
#include "server/run/listeners.h"
#include "server/run/server.h"
#include "server/selftest/client.h"
#include "server/selftest/protocol.h"
#include "server/selftest/selftest.h"
#include "server/top/top.h"

namespace server::commands {
namespace {

constexpr std::string_view kClearScreen = "\x1b[H\x1b[2J";
constexpr auto kReloadPoll = std::chrono::milliseconds(20);
constexpr auto kReloadPatience = std::chrono::seconds(60);

void complain(io::LogLevel level, const std::vector<std::string>& messages) {
  for (const std::string& message : messages) io::log_unlimited(level, message);
}

int fail(const io::Error& error) {
  io::log_unlimited(io::LogLevel::kError, error.message());
  return cli::kExitFailure;
}

int refuse(const std::vector<std::string>& errors) {
  complain(io::LogLevel::kError, errors);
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
  // Any user may run the self-test, also one who may not read the conf.
  const int needed = arguments.command == cli::Command::kSelftest ? R_OK : F_OK;
  if (source.file.empty() && source.directory.empty() &&
      (!can_do_without || access(conf::kDefaultFile, needed) == 0)) {
    source.file = conf::kDefaultFile;
  }
  return source;
}

int serve(const conf::Source& source, const conf::Loaded& loaded) {
  if (!loaded.obstacles.empty()) return refuse(loaded.obstacles);
  io::set_log_timestamps(loaded.config.server.log_timestamps);
  complain(io::LogLevel::kWarning, loaded.warnings);
  const io::BackgroundLog background_log;
  const auto served = run::serve(source, loaded.config);
  return served ? 0 : fail(served.error());
}

bool is_own_address(const io::Address& address) {
  const auto own = rpc::rdma::interface_addresses();
  return std::any_of(own.begin(), own.end(),
                     [&](const auto& one) { return one.address.host() == address.host(); });
}

int check_client(const cli::Arguments& arguments, const conf::Loaded& loaded) {
  const auto address = io::Address::parse(arguments.client);
  if (!address) {
    return refuse(
        {fmt::format("--client: '{}' is not an address; write the one that the client "
                     "calls from, like 192.0.2.7 or 2001:db8::7",
                     arguments.client)});
  }
  complain(io::LogLevel::kWarning, loaded.warnings);
  const conf::ClientRules rules = conf::rules_for_client(
      loaded.config, *address, is_own_address(*address), *nfs::access::NameService::of_system());
  return print(arguments.json ? report::client_json(rules) : report::client_text(rules));
}

int check(const cli::Arguments& arguments, const conf::Loaded& loaded) {
  if (!arguments.client.empty()) return check_client(arguments, loaded);
  complain(io::LogLevel::kWarning, loaded.obstacles);
  if (!loaded.config.is_only_proxy()) {
    const auto fit = nfs::local::LocalExports::check_privileges();
    if (!fit) io::log_unlimited(io::LogLevel::kWarning, fit.error().message());
  }
  complain(io::LogLevel::kWarning, loaded.warnings);
  const conf::Machine machine = conf::Machine::this_one();
  const conf::Config config = conf::resolve_auto(loaded.config, machine);
  const conf::Budget budget = conf::Budget::of(config, machine);
  return print(arguments.json ? report::settings_json(config, budget)
                              : report::settings_text(config, budget));
}

// If no server is found with a bad file, the file is the likely cause.
int fail_to_ask(const conf::Loaded& skimmed, const io::Error& error) {
  return skimmed.errors.empty() ? fail(error) : refuse(skimmed.errors);
}

int stats(const cli::Arguments& arguments, const conf::Loaded& skimmed) {
  const bool redraws = arguments.watch && !arguments.json && isatty(STDOUT_FILENO) != 0;
  std::string earlier;
  for (unsigned reports = 1;; ++reports) {
    auto json = run::ask_server(
        skimmed.config, arguments.json ? run::kStatsRequest : run::kStatsWithRegionsRequest);
    if (!json) return fail_to_ask(skimmed, json.error());
    if (reports == 1) complain(io::LogLevel::kWarning, skimmed.errors);
    const auto text = arguments.json ? *json : report::stats_table(*json, earlier);
    if (!text) return fail(text.error());
    const std::string_view lead = redraws ? kClearScreen : reports > 1 ? "\n" : "";
    const int status = print(std::string(lead) + *text);
    if (status != 0 || !arguments.watch || reports == arguments.count) return status;
    earlier = std::move(*json);
    std::this_thread::sleep_for(std::chrono::duration<double>(arguments.interval_seconds));
  }
}

int show_top(const cli::Arguments& arguments, const conf::Loaded& skimmed) {
  const auto shown = top::run(arguments, skimmed.config);
  if (shown) return 0;
  return shown.error().code() == ESRCH ? fail_to_ask(skimmed, shown.error()) : fail(shown.error());
}

// The file's edit may have changed where the socket is sought. systemd knows the process.
int reload_by_signal(const conf::Loaded& skimmed, const io::Error& not_found) {
  const char* const main_pid = std::getenv("MAINPID");
  const auto pid = main_pid != nullptr ? static_cast<pid_t>(std::strtol(main_pid, nullptr, 10)) : 0;
  if (pid <= 0 || kill(pid, SIGHUP) != 0) return fail_to_ask(skimmed, not_found);
  if (!skimmed.errors.empty()) return refuse(skimmed.errors);
  return fail(
      io::Error::fixed(ESRCH,
                       "the control socket was not found, so SIGHUP was sent and the result "
                       "is unknown; see the server's log, and restart it if state_dir, "
                       "listen or tcp_port has changed"));
}

int reload(const conf::Loaded& skimmed) {
  std::string_view request = run::kReloadRequest;
  for (auto waited = io::Duration::zero(); waited < kReloadPatience; waited += kReloadPoll) {
    const auto json = run::ask_server(skimmed.config, request);
    if (!json) {
      const bool has_no_socket = json.error().code() == ESRCH && request == run::kReloadRequest;
      return has_no_socket ? reload_by_signal(skimmed, json.error())
                           : fail_to_ask(skimmed, json.error());
    }
    const auto outcome = report::reload_outcome(*json);
    if (!outcome) return fail(outcome.error());
    if (outcome->finished) {
      complain(io::LogLevel::kWarning, outcome->warnings);
      const auto& errors = outcome->errors.empty() ? skimmed.errors : outcome->errors;
      return errors.empty() ? 0 : refuse(errors);
    }
    request = run::kReloadOutcomeRequest;
    std::this_thread::sleep_for(kReloadPoll);
  }
  return fail(io::Error::fixed(
      ETIMEDOUT, "the reload has not ended; an export's disk or a name server may not answer"));
}

int locks(const cli::Arguments& arguments, const conf::Loaded& skimmed) {
  constexpr size_t kLongestClient = 1024;
  const bool releases = !arguments.release.empty();
  const std::string& client = releases ? arguments.release : arguments.client;
  if (client.size() > kLongestClient || client.find('\n') != std::string::npos) {
    return refuse({"no client has such a name; give an address, or a name as `locks` lists it"});
  }
  const std::string request =
      releases ? fmt::format("{}{}\n\n", run::kReleaseRequest, client)
               : fmt::format("{}{} {}\n\n", run::kLocksRequest, arguments.lock_rows, client);
  const auto json = run::ask_server(skimmed.config, request);
  if (!json) return fail_to_ask(skimmed, json.error());
  complain(io::LogLevel::kWarning, skimmed.errors);
  const auto text = report::locks_text(*json);
  return text ? print(arguments.json ? *json : *text) : fail(text.error());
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

io::Result<std::vector<io::Address>> selftest_addresses(std::string_view text) {
  if (text.empty()) {
    std::vector<io::Address> wildcards = run::addresses_of({.everywhere = true});
    for (io::Address& one : wildcards) one = one.with_port(selftest::kDefaultPort);
    return wildcards;
  }
  const auto target = conf::parse_host_and_port(text, selftest::kDefaultPort);
  if (!target) return target.error();
  return io::Address::resolve(target->host, target->port);
}

int report_selftest(const cli::Arguments& arguments,
                    const std::vector<selftest::Outcome>& outcomes) {
  const int status =
      print(arguments.json ? report::selftest_json(outcomes) : report::selftest_text(outcomes));
  return selftest::all_passed(outcomes) ? status : cli::kExitFailure;
}

int test_transport(const cli::Arguments& arguments, const rpc::rdma::Settings& settings) {
  const cli::SelftestArguments& test = arguments.selftest;
  const auto duration =
      std::chrono::duration_cast<io::Duration>(std::chrono::duration<double>(test.seconds));
  if (!test.listen && test.connect.empty()) {
    const auto outcomes = selftest::test_devices(settings, test.device, duration);
    return outcomes ? report_selftest(arguments, *outcomes) : fail(outcomes.error());
  }
  const auto addresses = selftest_addresses(test.listen.value_or(test.connect));
  if (!addresses) return refuse({addresses.error().message()});
  if (!test.listen) {
    return report_selftest(arguments,
                           {selftest::run_client({addresses->front(), duration, settings.tos})});
  }
  const auto outcome = selftest::serve_one_test(settings, *addresses);
  return outcome ? report_selftest(arguments, {*outcome}) : fail(outcome.error());
}

}  // namespace

int run(const cli::Arguments& arguments) {
  conf::raise_resource_limits();
  if (arguments.command == cli::Command::kServe) conf::enlarge_descriptor_table();
  conf::Source source = source_of(arguments);
  if (arguments.command == cli::Command::kSelftest) {
    const conf::Loaded skimmed = conf::skim(source);
    complain(io::LogLevel::kWarning, unused_by_selftest(source));
    return skimmed.errors.empty() ? test_transport(arguments, skimmed.config.rdma)
                                  : refuse(skimmed.errors);
  }
  const bool only_asks =
      arguments.command == cli::Command::kStats || arguments.command == cli::Command::kReload ||
      arguments.command == cli::Command::kLocks || arguments.command == cli::Command::kTop;
  if (!only_asks) source.machine = conf::Machine::this_one();
  const conf::Loaded loaded = only_asks ? conf::skim(source) : conf::load(source);
  if (!only_asks && !loaded.errors.empty()) return refuse(loaded.errors);
  if (only_asks) {
    const Unused unused = unused_by_server(arguments, loaded.config);
    if (!unused.errors.empty()) return refuse(unused.errors);
    complain(io::LogLevel::kWarning, unused.warnings);
  }
  switch (arguments.command) {
    case cli::Command::kServe:
      return serve(source, loaded);
    case cli::Command::kCheck:
      return check(arguments, loaded);
    case cli::Command::kStats:
      return stats(arguments, loaded);
    case cli::Command::kTop:
      return show_top(arguments, loaded);
    case cli::Command::kReload:
      return reload(loaded);
    case cli::Command::kLocks:
      return locks(arguments, loaded);
    case cli::Command::kDoctor:
      return doctor(loaded);
    case cli::Command::kSelftest:
      break;
  }
  return cli::kExitBadInput;
}

}  // namespace server::commands
