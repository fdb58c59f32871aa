// What a call's arguments tell of its reply. Pure, and safe on any bytes.
#pragma once

#include "nfs/proxy/protocol.h"
#include "nfs/proxy/reply_scanner.h"
#include "rpc/wire/header.h"

namespace nfs::proxy {

struct CallPlan {
  ReplyShape shape = ReplyShape::kOpaque;
  size_t payload_bytes = 0;  // The most READ data that it asks for.
  size_t listing_bytes = 0;  // The most that it asks for in other large results, as READDIR's.
  // RPCSEC_GSS has wrapped the arguments, so the sizes are the worst case.
  bool sealed = false;
  // Running it twice could do harm, and neither a v4.1 session nor RPCSEC_GSS rules a cache out.
  bool needs_reply_cache = false;
  uint32_t reply_cache_group = 0;
  bool may_be_resent = false;  // On the same connection, which NFSv4 forbids.
  bool is_edited = false;      // The proxy will read or change the reply, so `shape` must hold.
  bool states_limits = false;  // The reply says how large calls and replies may be.
  bool has_read_plus = false;
  bool may_be_part_of_mount = false;  // In NFSv4.
  rpc::Bytes changed_file;  // The handle of a file whose data it may change. A view of the call.
};

// Reads the arguments of an operation that is known to leave everything as it was, and notes them
// in `plan`. False for any other, of which it reads nothing.
bool plan_reading_operation(Operation4 operation, rpc::XdrReader& in, CallPlan& plan);

// `header` is what rpc::decode_call() made of `message`. Arguments that are malformed or unknown
// only make the sizes too small: it is for the upstream to judge them.
CallPlan plan_call(const rpc::CallHeader& header, rpc::Bytes message);

}  // namespace nfs::proxy
