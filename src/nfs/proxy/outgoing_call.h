// A client's call as the upstream is to see it.
#pragma once

#include <array>

#include "nfs/access/caller.h"
#include "nfs/access/export_policy.h"
#include "rpc/dispatch/call.h"

namespace nfs::proxy {

// Unless nobody is squashed, the header is written anew from what was decoded, so that the
// upstream cannot read another identity into it. The arguments are never copied.
//
// Ownership: `original` must outlive it.
class OutgoingCall {
 public:
  // `scratch` is used only until this returns.
  OutgoingCall(const rpc::Call& original, const access::Caller& caller,
               const access::IdentityMap& identities, rpc::XdrWriter& scratch);
  OutgoingCall(const OutgoingCall&) = delete;

  const rpc::Message& message() const { return message_; }
  // With other arguments, which must outlive the result.
  rpc::Message with_arguments(rpc::Bytes arguments) const {
    return rpc::Message{arguments}.with_start_replaced(0, header_view_);
  }
  bool is_squashed() const { return squashed_; }

 private:
  static constexpr size_t kMaxHeaderBytes = 40 + rpc::kMaxAuthBytes;

  rpc::Message message_;
  rpc::Bytes header_view_;
  bool squashed_ = false;
  std::array<std::byte, kMaxHeaderBytes> header_;
};

}  // namespace nfs::proxy
