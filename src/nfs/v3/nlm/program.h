// A worker's part of the lock service: the export's checks, and the way to the manager's thread.
#pragma once

#include <map>

#include "nfs/fs/file_system.h"
#include "nfs/v3/nlm/dispatcher.h"
#include "nfs/v3/nlm/lock_rules.h"

namespace nfs::v3::nlm {

template <class T>
io::Detached finish_and_wake(io::Task<T>& task, std::optional<T>& result, io::Wakeup& done) {
  T value = co_await task;
  result.emplace(std::move(value));
  done.notify();
}

// Runs `task` on another thread's loop, and gives its result back on this one.
template <class T>
io::Task<T> run_on(io::Loop& loop, io::Task<T> task) {
  std::optional<T> result;
  io::Wakeup done;
  loop.post([&] { finish_and_wake(task, result, done); });
  co_await done.wait();
  co_return std::move(*result);
}

// Threads: only the worker's loop.
class LockProgram final : public Dispatcher {
 public:
  LockProgram(fs::FileSystem& files, Manager& manager, io::Loop& manager_loop,
              uint16_t portmap_port, io::Duration reclaim_patience)
      : Dispatcher(portmap_port),
        files_(files),
        manager_(manager),
        manager_loop_(manager_loop),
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

  io::Task<LockResults> acquire(const access::Caller& caller, const LockArguments& request);
  io::Task<fs::Result<fs::OpenFile>> open_patiently(const access::Caller& caller,
                                                    const LockArguments& request);
  io::Task<fs::Result<fs::OpenFile>> open_file(const access::Caller& caller,
                                               const LockArguments& request);
  io::Task<LockResults> give_up(const access::Caller& caller, const LockArguments& request);
  io::Task<LockResults> ask_manager(const access::Caller& caller, const LockArguments& request,
                                    io::Fd fd);

  fs::FileSystem& files_;
  Manager& manager_;
  io::Loop& manager_loop_;
  const io::Duration reclaim_patience_;
  std::map<QueueKey, io::List<Turn>> queues_;
};

}  // namespace nfs::v3::nlm
