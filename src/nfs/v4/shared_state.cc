#include "nfs/v4/shared_state.h"

namespace nfs::v4 {
namespace {

fs::Time time_of_day() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return {now.tv_sec, static_cast<uint32_t>(now.tv_nsec)};
}

}  // namespace

SharedState::SharedState(Settings given, std::set<std::string> recorded,
                         state::StateThread& state_thread)
    : settings(std::move(given)),
      locks(state_thread.locks()),
      grace(state_thread.grace()),
      background(std::make_shared<Background>(state_thread.loop())),
      record(settings.state_dir, std::move(recorded), *background),
      clients({settings.max_state_bytes, settings.max_opens, settings.max_delegations}, locks,
              [this] { leases.start(); }),
      leases(settings.lease, clients, record, locks, *background),
      delegations(settings.lease, clients, background),
      started_(time_of_day()) {}

std::shared_ptr<const PseudoRoot> SharedState::pseudo_root_of(const fs::FileSystem& files) {
  const std::lock_guard lock(mutex_);
  const uint64_t edition = files.exports_edition();
  if (!pseudo_root_ || pseudo_root_->edition() != edition) {
    pseudo_root_ = std::make_shared<const PseudoRoot>(files.export_roots(), edition, started_);
  }
  return pseudo_root_;
}

OperationCounters& SharedState::add_worker() {
  const std::lock_guard lock(mutex_);
  return counters_.emplace_back();
}

std::vector<const OperationCounters*> SharedState::workers() const {
  std::vector<const OperationCounters*> all;
  const std::lock_guard lock(mutex_);
  all.reserve(counters_.size());
  for (const OperationCounters& counters : counters_) all.push_back(&counters);
  return all;
}

}  // namespace nfs::v4
