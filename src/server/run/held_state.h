// The server's side of `locks`: what the clients of both versions hold, and taking it from one.
#pragma once

#include "nfs/state/state_thread.h"
#include "nfs/v3/nlm/service.h"
#include "nfs/v4/service.h"
#include "server/report/locks.h"

namespace server::run {

// Nothing here waits for an export's file system. A `client` is an address, or a name as listed.
// ENOENT if there is no such client, and EINVAL if several addresses go by that name.
//
// Threads: one that may block, and that is used for nothing else.
class HeldState {
 public:
  // `version_4` is null unless that is offered.
  HeldState(const nfs::local::LocalExports& exports, const nfs::state::StateThread& state,
            nfs::v3::nlm::Service& version_3, nfs::v4::Service* version_4)
      : exports_(exports),
        table_(state.locks().table()),
        version_3_(version_3),
        version_4_(version_4) {}

  // These give JSON. With an empty `client`, all are listed.
  io::Result<std::string> list(std::string_view client, size_t max_rows) const;
  io::Result<std::string> release(std::string_view client);

 private:
  void for_each_held(const nfs::state::VisitHeld& visit) const;
  io::Result<report::LockListing> find_clients(std::string_view wanted) const;
  void add_entries(report::LockListing& listing, size_t max_rows) const;
  bool await_locks_gone(const report::LockListing& listing) const;

  const nfs::local::LocalExports& exports_;
  const nfs::state::LockTable& table_;
  nfs::v3::nlm::Service& version_3_;
  nfs::v4::Service* const version_4_;
};

}  // namespace server::run
