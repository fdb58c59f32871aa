// The pieces that NFSv3 and NFSACL replies are made of (RFC 1813, 2.5 and 2.6).
#pragma once

#include "nfs/fs/types.h"
#include "nfs/v3/protocol.h"
#include "rpc/wire/header.h"
#include "rpc/wire/xdr.h"

namespace nfs::v3 {

Status status_of(fs::Failure failure);

inline void encode_status(rpc::XdrWriter& out, Status status) {
  out.u32(static_cast<uint32_t>(status));
}

template <class T>
void encode_status(rpc::XdrWriter& out, const fs::Result<T>& result) {
  encode_status(out, result ? Status::kOk : status_of(result.error()));
}

// fattr3.
void encode_attributes(rpc::XdrWriter& out, const fs::Attributes& attributes);
// Fills in an fattr3 for which room was left at `position`.
void overwrite_attributes(rpc::XdrWriter& out, size_t position, const fs::Attributes& attributes);

// post_op_attr.
void encode_post_op(rpc::XdrWriter& out, const fs::Attributes* attributes);
inline void encode_post_op(rpc::XdrWriter& out, const std::optional<fs::Attributes>& attributes) {
  encode_post_op(out, attributes ? &*attributes : nullptr);
}

// The status and post_op_attr that most replies start with, whether they succeed or fail.
template <class T>
void encode_status_and_attributes(rpc::XdrWriter& out, const fs::Result<T>& result) {
  encode_status(out, result);
  if constexpr (std::is_same_v<T, fs::Attributes>) {
    encode_post_op(out, result ? &*result : nullptr);
  } else {
    encode_post_op(out, result ? &result->attributes : nullptr);
  }
}

// wcc_data.
void encode_change(rpc::XdrWriter& out, const fs::Change& change);

// What follows the status in a procedure's failure. Each is numbered by its words when it is empty.
enum class FailureBody : uint8_t { kNothing, kPostOp, kChange, kPostOpAndChange, kTwoChanges };

// The whole results of a call that fails with no attributes to give.
rpc::Status refuse(rpc::XdrWriter& out, fs::Failure failure, FailureBody body);

}  // namespace nfs::v3
