// A client's call as the upstream is to see it.
#pragma once

#include <array>
#include <vector>

#include "nfs/access/export_policy.h"
#include "rpc/wire/header.h"

namespace nfs::proxy {

// Unless nobody is squashed, the header is written anew from what was decoded, so that the
// upstream cannot read another identity into it. The arguments are never copied.
//
// Ownership: `original` must outlive it.
class OutgoingCall {
 public:
  // `scratch` is used only until this returns.
  OutgoingCall(const rpc::Message& original, const rpc::CallHeader& header,
               const access::IdentityMap& identities, rpc::XdrWriter& scratch);
  OutgoingCall(const OutgoingCall&) = delete;

  const rpc::Message& message() const { return message_; }
  bool is_squashed() const { return squashed_; }

 private:
  static constexpr size_t kMaxHeaderBytes = 40 + rpc::kMaxAuthBytes;
  static constexpr size_t kUsualItems = 2;  // The header, and a WRITE's data.

  void replace_header(size_t old_header_bytes, rpc::Bytes header);

  rpc::Message message_;
  bool squashed_ = false;
  std::array<std::byte, kMaxHeaderBytes> header_;
  std::array<rpc::Bulk, kUsualItems> usual_items_;
  std::vector<rpc::Bulk> many_items_;
};

}  // namespace nfs::proxy
