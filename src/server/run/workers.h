// The threads that serve connections, each with a loop, an endpoint and programs of its own.
#pragma once

#include <memory>
#include <vector>

#include "io/loop_thread.h"
#include "rpc/dispatch/endpoint.h"
#include "server/run/placement.h"
#include "server/run/worker_services.h"

namespace server::run {

// Threads: only the loop that made it.
// Ownership: await shut_down() before destroying it, which ends the threads. What it is given
// must outlive it.
class Workers {
 public:
  Workers(const Services& services, rpc::Memory& memory, io::BlockingPool& blocking)
      : services_(services), memory_(memory), blocking_(blocking) {}

  io::Result<void> start(const conf::Config& config, const Placement& placement);

  const std::vector<rpc::Endpoint*>& endpoints() const { return endpoints_; }
  const rpc::LoadTable& load_table() const { return *load_table_; }

  // After a reload. It happens soon, on each worker's loop.
  void follow_services();
  io::Task<> shut_down(io::Duration patience);

 private:
  void work(const conf::Config& config, const io::LoopThread::RunLoop& run_loop);
  io::Detached shut_down_one(rpc::Endpoint& endpoint, io::Duration patience);

  const Services& services_;
  rpc::Memory& memory_;
  io::BlockingPool& blocking_;
  io::Loop& owner_ = io::Loop::current();
  rpc::ReplyCache reply_cache_;
  const std::shared_ptr<rpc::LoadTable> load_table_ = std::make_shared<rpc::LoadTable>();
  std::vector<rpc::Endpoint*> endpoints_;
  std::vector<WorkerServices*> worker_services_;
  std::vector<std::unique_ptr<io::LoopThread>> threads_;
  size_t draining_ = 0;
  io::Condition drained_;
};

}  // namespace server::run
