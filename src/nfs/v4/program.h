// NFS version 4: from a call to its operations.
#pragma once

#include "nfs/v4/worker.h"

namespace nfs::v4 {

class NfsProgram final : public rpc::Program {
 public:
  NfsProgram(SharedState& shared, fs::FileSystem& files) : worker_(shared, files) {}

  rpc::ProgramInfo info() const override;
  io::Task<rpc::Status> handle(rpc::Call& call) override;
  bool has_small_reply(const rpc::Call& call) const override;
  bool reports_error(const rpc::Call& /*call*/, rpc::Bytes results) const override {
    return rpc::starts_with_error(results);
  }
  void on_closed(rpc::Connection& connection) override { worker_.unbind_backchannels(connection); }

 private:
  Worker worker_;
};

}  // namespace nfs::v4
