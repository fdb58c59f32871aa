// The configuration in force, and reading it again.
#pragma once

#include "io/prober.h"
#include "server/conf/load.h"
#include "server/report/report.h"
#include "server/run/audit_file.h"
#include "server/run/late_hosts.h"
#include "server/run/listeners.h"
#include "server/run/publication.h"
#include "server/run/workers.h"

namespace server::run {

// What a reload changes.
struct ReloadTargets {
  rpc::Memory& memory;
  Services& services;
  Workers& workers;
  Listeners& listeners;
  Publication& publication;
  AuditFile& audit_file;
};

// Threads: only the loop that made it.
class Reloader {
 public:
  // `wanted` is notified whenever is_wanted() becomes true.
  Reloader(conf::Source source, conf::Config config, io::Wakeup& wanted)
      : source_(std::move(source)), stated_(std::move(config)), on_wanted_(wanted) {}

  // Its `machine` changes on another thread.
  const conf::Source& source() const { return source_; }
  // With `auto` as it was written.
  const conf::Config& stated() const { return stated_; }
  // With `auto` worked out for this machine. Warns if the lock limit is too low for it.
  conf::Config resolve_at_start();

  void want();
  bool is_wanted() const { return wanted_; }
  // A reload that fails changes nothing.
  io::Task<> reload(const ReloadTargets& targets);
  // Host names in `clients` that could not be resolved before. `wanted` is notified for them too.
  bool has_late_hosts() const { return late_hosts_.has_found(); }
  io::Task<> admit_late_hosts(const ReloadTargets& targets);

  const report::ReloadOutcome& last_outcome() const { return last_outcome_; }
  void add_stats(stats::Snapshot& snapshot) const;

 private:
  const conf::Machine& survey_machine();
  conf::Loaded load_past_stuck_exports();
  io::Result<conf::Config> read_and_apply(const ReloadTargets& targets,
                                          report::ReloadOutcome& outcome);

  conf::Source source_;
  conf::Config stated_;
  io::Wakeup& on_wanted_;
  bool wanted_ = false;
  LateHosts late_hosts_{on_wanted_};
  uint64_t reloads_ = 0;
  uint64_t failed_reloads_ = 0;
  report::ReloadOutcome last_outcome_;
  io::Prober prober_;
  io::BlockingPool thread_{1};  // Its own, so that no other work can hold it up.
};

}  // namespace server::run
