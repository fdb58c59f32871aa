// A worker's part of the lock service: the export's checks, and the way to the state thread.
#pragma once

#include <map>

#include "nfs/fs/file_system.h"
#include "nfs/state/state_thread.h"
#include "nfs/v3/nlm/descriptor_allowance.h"
#include "nfs/v3/nlm/dispatcher.h"
#include "nfs/v3/nlm/lock_manager.h"
#include "nfs/v3/nlm/share_table.h"

namespace nfs::v3::nlm {

// Threads: only the worker's loop.
class LockProgram final : public Dispatcher {
 public:
  // What all workers' programs have in common.
  struct Common {
    const Settings& settings;
    const state::StateThread& state_thread;
    LockManager& manager;
    DescriptorAllowance& descriptors;
    ShareTable& shares;
  };

  LockProgram(fs::FileSystem& files, const Common& common)
      : Dispatcher(common.settings.portmap_port),
        files_(files),
        manager_(common.manager),
        state_thread_(common.state_thread),
        descriptors_(common.descriptors),
        shares_(common.shares),
        patience_(common.settings.reclaim_patience) {}

 private:
  // One owner's calls for one file, oldest first.
  using QueueKey = std::tuple<io::Host, uint32_t, fs::Handle>;

  // A call's place in its queue, from its construction to its destruction.
  class Turn : public io::ListNode {
   public:
    using Queues = std::map<QueueKey, io::List<Turn>>;

    Turn(Queues& queues, const QueueKey& key);
    ~Turn();
    io::Task<> wait();

   private:
    Queues& queues_;
    const QueueKey key_;
    io::Wakeup at_front_;
  };

  // Both files use these.
  static constexpr auto kRetryInterval = std::chrono::milliseconds(100);
  static LockStatus status_of_failure(fs::Failure failure);
  // None if the caller may give up what it has of the file.
  io::Task<std::optional<LockStatus>> objection_to(const access::Caller& caller,
                                                   const fs::Handle& handle);

  // program.cc
  io::Task<LockResults> decide(rpc::Call& call, const LockArguments& request) override;
  void on_granted_result(const io::Address& peer, const std::string& cookie,
                         LockStatus status) override;
  io::Task<> on_reboot(const RebootNotice& notice) override;
  io::Task<> free_all(rpc::Call& call) override;

  io::Task<LockResults> acquire(rpc::Call& call, const access::Caller& caller,
                                const LockArguments& request, bool admitted);
  static LockResults refuse_reclaim(const access::Caller& caller, fs::Failure failure);
  io::Task<fs::Result<io::Fd>> open_patiently(const access::Caller& caller,
                                              const LockArguments& request);
  io::Task<fs::Result<io::Fd>> open_file(const access::Caller& caller,
                                         const LockArguments& request);
  io::Task<LockResults> give_up(const access::Caller& caller, const LockArguments& request);
  io::Task<LockResults> ask_manager(const access::Caller& caller, const LockArguments& request,
                                    io::Fd fd, bool admitted);
  io::Task<bool> may_free_all(const access::Caller& caller);

  // program_shares.cc
  io::Task<LockStatus> share(rpc::Call& call, const ShareArguments& request) override;
  io::Task<LockStatus> unshare(rpc::Call& call, const ShareArguments& request) override;
  io::Task<fs::Result<void>> try_to_share(const access::Caller& caller,
                                          const ShareArguments& request);

  fs::FileSystem& files_;
  LockManager& manager_;
  const state::StateThread& state_thread_;
  DescriptorAllowance& descriptors_;
  ShareTable& shares_;
  const io::Duration patience_;
  Turn::Queues queues_;
};

}  // namespace nfs::v3::nlm
