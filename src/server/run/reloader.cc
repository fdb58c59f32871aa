#include "server/run/reloader.h"

#include <sys/stat.h>

#include <set>

#include "server/conf/keys.h"
#include "server/conf/sizing.h"
#include "server/conf/text.h"
#include "server/run/notify.h"

namespace server::run {
namespace {

constexpr auto kPatienceWithPath = std::chrono::seconds(1);

void warn_of_lock_limit(const conf::Config& config, const conf::Machine& machine) {
  const size_t needed = conf::Budget::of(config, machine).lock_limit_bytes;
  const std::optional<size_t> limit = machine.memory.lockable_bytes;
  if (!config.wants_rdma() || machine.rdma_devices == 0 || !limit || *limit >= needed) return;
  io::log(
      io::LogLevel::kWarning,
      "a full pool needs a lock limit of {}, and it is {}; raise LimitMEMLOCK= or ulimit -l, or "
      "lower max_size",
      rdmapool::format_size(needed), rdmapool::format_size(*limit));
}

io::Result<void> apply_to(const ReloadTargets& targets, const conf::Config& config) {
  if (config.pool.max_size < conf::smallest_max_size(config)) {
    return conf::invalid(fmt::format("until a restart, max_size must be at least {}",
                                     rdmapool::format_size(conf::smallest_max_size(config))));
  }
  rdmapool::Pool& pool = targets.memory.pool();
  const rdmapool::PoolSettings before = pool.settings();
  io::Result<void> applied = pool.reconfigure(config.pool);
  if (applied) applied = targets.services.reload(config);
  if (!applied) std::ignore = pool.reconfigure(before);
  targets.memory.update_budget();
  return applied;
}

void reopen(AuditFile& audit_file, const std::string& path) {
  if (auto file = AuditFile::open(path)) std::ignore = audit_file.use(std::move(*file));
}

}  // namespace

conf::Config Reloader::resolve_at_start() {
  const conf::Machine machine = survey_machine();
  conf::Config config = conf::resolve_auto(stated_, machine);
  warn_of_lock_limit(config, machine);
  late_hosts_.seek(conf::unresolved_hosts(stated_));
  return config;
}

void Reloader::want() {
  wanted_ = true;
  last_outcome_.finished = false;
  on_wanted_.notify();
}

io::Task<> Reloader::reload(const ReloadTargets& targets) {
  using io::LogLevel;
  wanted_ = false;
  const auto now =
      std::chrono::duration_cast<std::chrono::microseconds>(io::Clock::now().time_since_epoch());
  notify_service_manager(fmt::format("RELOADING=1\nMONOTONIC_USEC={}", now.count()));
  report::ReloadOutcome outcome;
  auto apply = [&] {
    auto in_force = read_and_apply(targets, outcome);
    // Log rotation must not depend on the conf file being right.
    if (!in_force) reopen(targets.audit_file, stated_.server.audit_log);
    return in_force;
  };
  auto applied = co_await io::offload(thread_, apply);
  if (applied) {
    stated_ = std::move(*applied);
    late_hosts_.seek(conf::unresolved_hosts(stated_));
    targets.workers.follow_services();
    if (const auto registered = targets.listeners.register_preallocated(); !registered) {
      outcome.warnings.emplace_back(registered.error().message());
    }
    co_await targets.publication.renew();
    ++reloads_;
    io::set_log_level(stated_.server.log_level);
    io::set_log_timestamps(stated_.server.log_timestamps);
    io::log(LogLevel::kInfo, "reloaded: serving {}", describe_services(stated_));
  } else {
    ++failed_reloads_;
    outcome.errors.push_back(
        fmt::format("the reload changed nothing: {}", applied.error().message()));
  }
  for (const std::string& error : outcome.errors) io::log_unlimited(LogLevel::kError, error);
  for (const std::string& text : outcome.warnings) io::log_unlimited(LogLevel::kWarning, text);
  outcome.finished = !wanted_;
  last_outcome_ = std::move(outcome);
  notify_service_manager("READY=1");
}

// It does not read the file, which somebody may be editing.
io::Task<> Reloader::admit_late_hosts(const ReloadTargets& targets) {
  const conf::HostAddresses found = late_hosts_.take_found();
  conf::Config stated = stated_;
  conf::add_resolved_hosts(stated, found);
  auto apply = [&] {
    return targets.services.reload(conf::resolve_auto(stated, *source_.machine));
  };
  const io::Result<void> applied = co_await io::offload(thread_, apply);
  for (const auto& host : found) {
    if (applied) {
      io::log(io::LogLevel::kInfo, "the client {} can now be resolved", host.first);
    } else {
      io::log(io::LogLevel::kWarning, "the client {} can now be resolved, but needs a reload: {}",
              host.first, applied.error().message());
    }
  }
  if (applied) stated_ = std::move(stated);
}

void Reloader::add_stats(stats::Snapshot& snapshot) const {
  snapshot.reloads = reloads_;
  snapshot.failed_reloads = failed_reloads_;
}

// What the pool has taken since the start no longer counts as available, and must not shrink it.
const conf::Machine& Reloader::survey_machine() {
  const size_t earlier_bytes = source_.machine ? source_.machine->memory.available_bytes : 0;
  conf::Machine& machine = source_.machine.emplace(conf::Machine::this_one());
  machine.memory.available_bytes = std::max(machine.memory.available_bytes, earlier_bytes);
  return machine;
}

// The back end looks at every path in its turn, and knows what to do if one does not answer.
conf::Loaded Reloader::load_past_stuck_exports() {
  std::set<std::string> served;
  for (const nfs::access::Export& one : stated_.exports) served.insert(one.path);
  conf::Source source = source_;
  source.may_look_at = [&](const std::string& path) {
    const auto look = [path] {
      struct stat status{};
      return ::stat(path.c_str(), &status);
    };
    return !served.contains(path) && prober_.call(path, kPatienceWithPath, look).has_value();
  };
  source.holds = [&](const nfs::access::Export& rule, const std::string& file) {
    const auto look = [rule, file] { return rule.holds(file); };
    return prober_.call(rule.path, kPatienceWithPath, look).value_or(false);
  };
  return conf::load(source);
}

// On a blocking thread. Gives the configuration that is then in force.
io::Result<conf::Config> Reloader::read_and_apply(const ReloadTargets& targets,
                                                  report::ReloadOutcome& outcome) {
  const conf::Machine machine = survey_machine();
  const conf::Loaded loaded = load_past_stuck_exports();
  outcome.errors = loaded.errors.empty() ? loaded.obstacles : loaded.errors;
  if (!outcome.errors.empty()) return conf::invalid("correct the conf file, and reload again");
  if (loaded.config.is_only_proxy() != stated_.is_only_proxy()) {
    return conf::invalid(
        "adding the first export to a proxy, or removing its last one, needs a restart");
  }
  conf::Config merged = conf::merge_reloadable(stated_, loaded.config);
  const conf::Config config = conf::resolve_auto(merged, machine);
  auto audit_file = AuditFile::open(config.server.audit_log);
  if (!audit_file) return audit_file.error();
  if (auto applied = apply_to(targets, config); !applied) return applied.error();
  warn_of_lock_limit(config, machine);
  outcome.warnings = loaded.warnings;
  if (const auto used = targets.audit_file.use(std::move(*audit_file)); !used) {
    outcome.warnings.emplace_back(used.error().message());
  }
  if (const auto keys = conf::keys_needing_restart(stated_, loaded.config); !keys.empty()) {
    outcome.warnings.push_back("a restart is needed to apply " + conf::join(keys));
  }
  return merged;
}

}  // namespace server::run
