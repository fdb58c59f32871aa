// Decodes NLM calls and sends their answers, in the form in which each came.
#pragma once

#include <map>

#include "nfs/v3/nlm/callback.h"
#include "nfs/v3/nlm/protocol.h"

namespace nfs::v3::nlm {

// By itself it refuses every lock and share.
class Dispatcher : public rpc::Program {
 public:
  explicit Dispatcher(uint16_t portmap_port) : portmap_port_(portmap_port) {}

  rpc::ProgramInfo info() const final;
  io::Task<rpc::Status> handle(rpc::Call& call) final;
  bool needs_reply_cache(const rpc::Call& call) const final;
  uint32_t reply_cache_group(const rpc::Call& call) const final;

 protected:
  // For TEST, LOCK, NM_LOCK, CANCEL and UNLOCK.
  virtual io::Task<LockResults> decide(rpc::Call& call, const LockArguments& request);
  virtual io::Task<LockStatus> share(rpc::Call& call, const ShareArguments& request);
  virtual io::Task<LockStatus> unshare(rpc::Call& call, const ShareArguments& request);
  virtual io::Task<> free_all(rpc::Call& /*call*/) { co_return; }
  // From this machine, but perhaps not from statd: only the cookie shows that.
  virtual io::Task<> on_reboot(const RebootNotice& /*notice*/) { co_return; }
  // A client's answer to a one-way GRANTED.
  virtual void on_granted_result(const io::Address& /*peer*/, const std::string& /*cookie*/,
                                 LockStatus /*status*/) {}

 private:
  io::Task<rpc::Status> handle_basic(rpc::Call& call, Operation operation);
  io::Task<rpc::Status> handle_share(rpc::Call& call, Operation operation);
  io::Task<rpc::Status> handle_free_all(rpc::Call& call);
  io::Task<rpc::Status> handle_notice(rpc::Call& call);
  io::Task<rpc::Status> handle_other(rpc::Call& call, Operation operation);
  bool begin_one_way_call(const io::Host& host);
  void end_one_way_call(const io::Host& host);
  io::Task<> send_result(const Route& route, const LockArguments& request,
                         const LockResults& answer) const;

  const uint16_t portmap_port_;
  size_t one_way_calls_ = 0;
  std::map<io::Host, size_t> one_way_calls_by_host_;
};

}  // namespace nfs::v3::nlm
