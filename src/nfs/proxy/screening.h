// Keeps from the upstream what a client may not ask of it.
#pragma once

#include <vector>

#include "nfs/proxy/call_plan.h"
#include "rpc/dispatch/call.h"

namespace nfs::proxy {

struct Bans {
  bool changes = false;    // And all that cannot be told from one.
  bool read_plus = false;  // A client then uses READ, which the cache can answer.
};

// Answers a change of NFSv3 or NFSACL, and a call that Kerberos hides. None if it may go on.
std::optional<rpc::Status> refuse_change(rpc::Call& call);

// An NFSv4 compound, cut before its first banned operation. The upstream runs the rest, so it sees
// the call's SEQUENCE and its slot stays in step. Safe on any bytes.
class ScreenedCompound {
 public:
  // None if all of it may pass. `arguments` ends before the call's first chunk, if it has any,
  // since the upstream would read the chunk's bytes there.
  static std::optional<ScreenedCompound> of(rpc::Bytes arguments, const Bans& bans);

  rpc::Bytes arguments() const { return arguments_.xdr(); }
  bool refuses_a_change() const { return status_ == NfsStatus::kReadOnly; }
  // Adds the refusal to the upstream's answer, unless that failed earlier.
  void complete(rpc::XdrWriter& reply) const;

 private:
  rpc::XdrWriter arguments_;
  uint32_t passed_count_ = 0;
  Operation4 refused_{};
  NfsStatus status_{};
  bool has_stand_in_ = false;
};

// The arguments, as far as they lie in the stream before any chunk.
rpc::Bytes leading_arguments(const rpc::Call& call);

}  // namespace nfs::proxy
