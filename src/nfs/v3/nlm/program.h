// A worker's part of the lock service: the export's checks, and the way to the state thread.
#pragma once

#include <map>

#include "nfs/fs/file_system.h"
#include "nfs/state/state_thread.h"
#include "nfs/v3/nlm/dispatcher.h"
#include "nfs/v3/nlm/lock_manager.h"

namespace nfs::v3::nlm {

// Threads: only the worker's loop.
class LockProgram final : public Dispatcher {
 public:
  LockProgram(fs::FileSystem& files, LockManager& manager, const state::StateThread& state_thread,
              uint16_t portmap_port, io::Duration reclaim_patience)
      : Dispatcher(portmap_port),
        files_(files),
        manager_(manager),
        state_thread_(state_thread),
        reclaim_patience_(reclaim_patience) {}

 private:
  // One owner's calls for one file, oldest first.
  using QueueKey = std::tuple<io::Host, uint32_t, fs::Handle>;
  struct Turn : io::ListNode {
    io::Wakeup wakeup;
  };

  io::Task<LockResults> decide(rpc::Call& call, const LockArguments& request) override;
  void on_granted_result(const io::Address& peer, const std::string& cookie,
                         LockStatus status) override;

  io::Task<LockResults> acquire(const access::Caller& caller, const LockArguments& request,
                                bool admitted);
  io::Task<fs::Result<fs::OpenFile>> open_patiently(const access::Caller& caller,
                                                    const LockArguments& request);
  io::Task<fs::Result<fs::OpenFile>> open_file(const access::Caller& caller,
                                               const LockArguments& request);
  io::Task<LockResults> give_up(const access::Caller& caller, const LockArguments& request);
  io::Task<LockResults> ask_manager(const access::Caller& caller, const LockArguments& request,
                                    io::Fd fd, bool admitted);

  fs::FileSystem& files_;
  LockManager& manager_;
  const state::StateThread& state_thread_;
  const io::Duration reclaim_patience_;
  std::map<QueueKey, io::List<Turn>> queues_;
};

}  // namespace nfs::v3::nlm
