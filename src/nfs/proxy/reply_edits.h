// What the proxy changes in an upstream's reply. Pure, and safe on any bytes.
#pragma once

#include "nfs/proxy/call_plan.h"

namespace nfs::proxy {

// The head of a COMPOUND's results.
struct CompoundReply {
  // None if the reply has no such results.
  static std::optional<CompoundReply> of(const rpc::XdrWriter& reply);
  void store(rpc::XdrWriter& reply) const;

  NfsStatus status = NfsStatus::kOk;
  uint32_t count = 0;
  size_t status_position = 0;
  size_t count_position = 0;
};

// Reads up to what follows an NFSv3 reply's status. None if the call itself was not accepted.
std::optional<NfsStatus> decode_status3(rpc::XdrReader& in);

// `shape` is the one that the reply was read by.

// Lowers the sizes in FSINFO, in NFSv4's attributes and in a new session to what the transports
// carry.
void limit_transfer_sizes(rpc::XdrWriter& reply, ReplyShape shape);
// Takes the rights to change anything out of an answer to ACCESS.
void withhold_write_access(rpc::XdrWriter& reply, ReplyShape shape);

}  // namespace nfs::proxy
