// Decodes NLM calls and sends their answers, in the form in which each came.
#pragma once

#include "nfs/v3/nlm/callback.h"
#include "nfs/v3/nlm/protocol.h"

namespace nfs::v3::nlm {

// By itself it refuses every lock.
class Dispatcher : public rpc::Program {
 public:
  explicit Dispatcher(uint16_t portmap_port) : portmap_port_(portmap_port) {}

  rpc::ProgramInfo info() const final;
  io::Task<rpc::Status> handle(rpc::Call& call) final;

 protected:
  // For TEST, LOCK, CANCEL and UNLOCK.
  virtual io::Task<LockResults> decide(rpc::Call& call, const LockArguments& request);
  // A client's answer to a one-way GRANTED.
  virtual void on_granted_result(const io::Address& /*peer*/, const std::string& /*cookie*/,
                                 LockStatus /*status*/) {}

 private:
  io::Task<rpc::Status> handle_basic(rpc::Call& call, Operation operation);
  io::Task<> send_result(const Route& route, const LockArguments& request,
                         const LockResults& answer) const;
  rpc::Status handle_other(rpc::Call& call, Operation operation);

  const uint16_t portmap_port_;
  size_t one_way_calls_ = 0;
};

}  // namespace nfs::v3::nlm
