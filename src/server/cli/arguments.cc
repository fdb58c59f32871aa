#include "server/cli/arguments.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "server/stats/sample.h"

namespace server::cli {
namespace {

CLI::App& add_command(CLI::App& app, Arguments& arguments, Command command, const char* name,
                      const char* description) {
  CLI::App& sub = *app.add_subcommand(name, description);
  sub.callback([&arguments, command] { arguments.command = command; });
  if (command != Command::kSelftest) {
    sub.add_option("DIR", arguments.directory,
                   "A directory to export under its own path, with no need for a conf file")
        ->type_name("");
  }
  sub.add_option("-c,--config", arguments.config_file,
                 "The conf file (without DIR: /etc/nfs-rdma-proxy.conf)")
      ->type_name("FILE");
  sub.add_option("-s,--set", arguments.overrides,
                 "Override a key, as in pool.max_unused=64M; may be repeated")
      ->type_name("SECTION.KEY=VALUE")
      ->allow_extra_args(false);
  return sub;
}

void add_check_options(CLI::App& check, Arguments& arguments) {
  check.add_flag("--json", arguments.json, "Print JSON");
  check.add_option("--client", arguments.client, "Say which rules apply to this client, and why")
      ->option_text("ADDRESS");
}

void add_stats_options(CLI::App& stats, Arguments& arguments) {
  constexpr double kShortestInterval = 0.05;
  constexpr double kLongestInterval = 86400;
  stats.add_flag("--json", arguments.json, "Print JSON");
  CLI::Option* watch = stats.add_flag("-w,--watch", arguments.watch, "Report again and again");
  stats.add_option("--interval", arguments.interval_seconds, "The time between reports (1)")
      ->option_text("SECONDS")
      ->check(CLI::Range(kShortestInterval, kLongestInterval))
      ->needs(watch);
  stats.add_option("--count", arguments.count, "Stop after this many reports")
      ->option_text("N")
      ->needs(watch);
}

// An empty value, as from a script's unset variable, would read as if the option were not given.
std::string refuse_empty(const std::string& value) {
  return value.empty() ? "its value is empty; give one, or leave it out" : "";
}

void add_locks_options(CLI::App& locks, Arguments& arguments) {
  locks.add_flag("--json", arguments.json, "Print JSON");
  CLI::Option* client =
      locks.add_option("--client", arguments.client, "List only this address, or name as listed")
          ->option_text("CLIENT")
          ->check(refuse_empty);
  CLI::Option* limit =
      locks.add_option("--limit", arguments.lock_rows, "List at most this many rows (10000)")
          ->option_text("N")
          ->check(CLI::Range(1U, kMaxLockRows));
  locks.add_option("--release", arguments.release, "Take all that a dead client holds from it")
      ->option_text("CLIENT")
      ->check(refuse_empty)
      ->excludes(client, limit);
}

void add_top_options(CLI::App& top, Arguments& arguments) {
  using stats::SampleRequest;
  top.add_flag("--json", arguments.json, "Print a line of JSON for each sample");
  top.add_option("-d,--interval", arguments.interval_seconds, "The time that a sample covers (1)")
      ->option_text("SECONDS")
      ->check(CLI::Range(0.1, SampleRequest::kLongestMilliseconds / 1000.0));
  top.add_option("-n,--count", arguments.count, "Print this many samples, and end")
      ->option_text("N");
  top.add_option("--rows", arguments.top.rows, "The most rows of each printed list (20)")
      ->option_text("N")
      ->check(CLI::Range(1U, SampleRequest::kMostRows));
  top.add_option("--sort", arguments.top.order, "By load, calls, bytes, errors or time (load)")
      ->option_text("ORDER")
      ->check(CLI::IsMember(
          std::vector<std::string>(stats::kOrderNames.begin(), stats::kOrderNames.end())));
}

void add_selftest_options(CLI::App& selftest, Arguments& arguments) {
  constexpr double kLongestSeconds = 1200;
  SelftestArguments& test = arguments.selftest;
  selftest.add_flag("--json", arguments.json, "Print JSON");
  CLI::Option* device =
      selftest.add_option("--device", test.device, "Test only this device")->option_text("NAME");
  CLI::Option* listen =
      selftest
          .add_option_function<std::string>(
              "--listen", [&test](const std::string& where) { test.listen = where; },
              "Wait for another machine's --connect (every address, port 20051)")
          ->expected(0, 1)
          ->option_text("[ADDRESS[:PORT]]")
          ->excludes(device);
  selftest.add_option("--connect", test.connect, "Test against another machine's --listen")
      ->option_text("HOST[:PORT]")
      ->excludes(device, listen);
  selftest.add_option("--seconds", test.seconds, "How long to move data (8)")
      ->option_text("N")
      ->check(CLI::Range(1.0, kLongestSeconds))
      ->excludes(listen);
}

}  // namespace

std::variant<Arguments, int> parse_arguments(int count, const char* const* words) {
  Arguments arguments;
  CLI::App app("An NFS server over RDMA and TCP, for local directories or another NFS server.",
               "nfs-rdma-proxy");
  app.set_version_flag("-V,--version", "nfs-rdma-proxy " PROJECT_VERSION);
  app.require_subcommand(0, 1);
  app.footer("See nfs-rdma-proxy(8), and nfs-rdma-proxy.conf(5) for the keys.");
  add_command(app, arguments, Command::kServe, "serve", "Serve, in the foreground");
  add_check_options(add_command(app, arguments, Command::kCheck, "check",
                                "Print the effective settings and the memory budget"),
                    arguments);
  add_stats_options(
      add_command(app, arguments, Command::kStats, "stats", "Print the running server's figures"),
      arguments);
  add_top_options(add_command(app, arguments, Command::kTop, "top",
                              "Watch which clients, exports, users and files make the load"),
                  arguments);
  add_command(app, arguments, Command::kReload, "reload",
              "Have the running server read its conf file again, and report the result");
  add_locks_options(add_command(app, arguments, Command::kLocks, "locks",
                                "List locks, opens and delegations, or release a client's"),
                    arguments);
  add_command(app, arguments, Command::kDoctor, "doctor",
              "Find what would keep this machine from serving, and say how to mount");
  add_selftest_options(add_command(app, arguments, Command::kSelftest, "selftest",
                                   "Move checked data through each RDMA device, with no mount"),
                       arguments);
  try {
    app.parse(count, words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitBadInput;
  }
  if (!app.get_subcommands().empty()) return arguments;
  std::cerr << app.help();
  return kExitBadInput;
}

}  // namespace server::cli
