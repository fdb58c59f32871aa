// What all workers share in serving NFSv4.
#pragma once

#include <deque>

#include "nfs/v4/clients/delegations.h"
#include "nfs/v4/clients/lease_keeper.h"
#include "nfs/v4/operations/table.h"
#include "nfs/v4/pseudo_root.h"
#include "nfs/v4/service.h"

namespace nfs::v4 {

// By operation number.
using OperationCounters = std::array<rpc::ProcedureCounters, kOperationNumbers>;

// Thread-safe.
struct SharedState {
  SharedState(Settings given, std::set<std::string> recorded, state::StateThread& state_thread);

  // Of the exports as they are now.
  std::shared_ptr<const PseudoRoot> pseudo_root_of(const fs::FileSystem& files);
  OperationCounters& add_worker();
  std::vector<const OperationCounters*> workers() const;

  const Settings settings;
  state::ClientLocks& locks;
  state::GracePeriod& grace;
  const std::shared_ptr<Background> background;
  RecoveryRecord record;
  ClientTable clients;
  LeaseKeeper leases;
  Delegations delegations;
  // LOCK and LOCKT each have a descriptor while they run. One address gets at least two.
  Allowance lock_calls{{.opens = std::max<size_t>(settings.max_opens / 4, 4)}};
  OwnerCache owners{settings.owners};

 private:
  const fs::Time started_;
  mutable std::mutex mutex_;
  std::shared_ptr<const PseudoRoot> pseudo_root_;
  std::deque<OperationCounters> counters_;
};

}  // namespace nfs::v4
