// The server's side of the self-test: the real transport, a small pool, and no export.
#pragma once

#include "rpc/rdma/server.h"
#include "server/conf/config.h"
#include "server/selftest/outcome.h"

namespace server::selftest {

inline constexpr size_t kConnections = 4;

// The least max_size that serves the test's connections and a few of its largest calls.
size_t responder_pool_bytes(const rpc::rdma::Settings& settings);

// Threads: the loop that made it.
// Ownership: await stop() before destroying it.
class Responder final : private rpc::Program {
 public:
  static io::Result<std::unique_ptr<Responder>> create(const rpc::rdma::Settings& settings,
                                                       rpc::Admission admits);

  // These give the address, with its port.
  io::Result<io::Address> listen(const io::Address& address);
  io::Result<io::Address> listen_on_spare_port(const io::Address& host);

  // Until a client has finished or hung up, or `patience` has passed.
  io::Task<> wait_for_end(io::Duration patience);
  // What this side has seen, and what the client has said.
  const Outcome& outcome() const { return outcome_; }
  // Adds the device that the client came through, and what was in use on it.
  void describe(Outcome& outcome) const;

  io::Task<> stop();

 private:
  Responder(std::unique_ptr<rdmapool::Pool> pool, std::unique_ptr<rpc::Memory> memory,
            const rpc::rdma::Settings& settings, rpc::Admission admits);

  rpc::ProgramInfo info() const override;
  io::Task<rpc::Status> handle(rpc::Call& call) override;
  void on_closed(rpc::Connection& connection) override;

  const rpc::rdma::Settings settings_;
  std::unique_ptr<rdmapool::Pool> pool_;
  std::unique_ptr<rpc::Memory> memory_;
  rpc::ReplyCache reply_cache_;
  rpc::Endpoint endpoint_;
  rpc::rdma::Server transport_;
  Outcome outcome_;
  bool has_verdict_ = false;
  io::Wakeup ended_;
};

}  // namespace server::selftest
