// What a call's arguments tell of its reply. Pure, and safe on any bytes.
#pragma once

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
};

// `header` is what rpc::decode_call() made of `message`. Arguments that are malformed or unknown
// only make the sizes too small: it is for the upstream to judge them.
CallPlan plan_call(const rpc::CallHeader& header, rpc::Bytes message);

}  // namespace nfs::proxy
