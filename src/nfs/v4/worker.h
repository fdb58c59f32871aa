// What one worker keeps between NFSv4 calls.
#pragma once

#include "nfs/v4/shared_state.h"

namespace nfs::v4 {

// Threads: only the worker's loop.
class Worker {
 public:
  Worker(SharedState& shared_state, fs::FileSystem& file_system)
      : shared(shared_state), files(file_system), counters(shared.add_worker()) {}

  // Null if it is unknown. It may be one that has just gone.
  ClientRef find_client(ClientId id);
  // Copy the pointer to keep the tree across a co_await.
  const std::shared_ptr<const PseudoRoot>& pseudo_root();

  // `session` is the client's, whose mutex is held.
  void bind_backchannel(const ClientRef& client, const std::shared_ptr<Session>& session,
                        rpc::Connection& connection);
  void unbind_backchannels(const rpc::Connection& closed);

  SharedState& shared;
  fs::FileSystem& files;
  OperationCounters& counters;

 private:
  struct Backchannel {
    std::weak_ptr<Client> client;
    std::weak_ptr<Session> session;
  };

  // So that a call takes no lock that all workers share.
  std::array<std::weak_ptr<Client>, 1024> recent_clients_;
  std::shared_ptr<const PseudoRoot> pseudo_root_;
  std::map<rpc::ConnectionId, std::vector<Backchannel>> backchannels_;
};

}  // namespace nfs::v4
