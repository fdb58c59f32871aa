#include "nfs/proxy/outgoing_call.h"

#include <algorithm>

#include "nfs/proxy/protocol.h"

namespace nfs::proxy {
namespace {

// A caller with no credentials gets the proxy's anonymous user, since the upstream's may be root.
rpc::AuthSys mapped_credentials(const rpc::CallHeader& header,
                                const access::IdentityMap& identities) {
  if (header.flavor != rpc::AuthFlavor::kSys) {
    return {.uid = identities.anon_uid, .gid = identities.anon_gid};
  }
  rpc::AuthSys mapped = header.sys;
  mapped.uid = identities.uid(mapped.uid);
  mapped.gid = identities.gid(mapped.gid);
  if (identities.squash == access::Squash::kAll) mapped.group_count = 0;
  for (uint32_t i = 0; i < mapped.group_count; ++i) {
    mapped.group_slots[i] = identities.gid(mapped.group_slots[i]);
  }
  return mapped;
}

bool is_same_identity(const rpc::AuthSys& one, const rpc::AuthSys& other) {
  return one.uid == other.uid && one.gid == other.gid &&
         std::equal(one.groups().begin(), one.groups().end(), other.groups().begin(),
                    other.groups().end());
}

}  // namespace

OutgoingCall::OutgoingCall(const rpc::Message& original, const rpc::CallHeader& header,
                           const access::IdentityMap& identities, rpc::XdrWriter& scratch)
    : message_(original) {
  const bool is_ping =
      header.procedure.number == kNullProcedure && header.flavor == rpc::AuthFlavor::kNone;
  if (identities.squash == access::Squash::kNone || is_ping) return;

  const rpc::AuthSys credentials = mapped_credentials(header, identities);
  squashed_ = header.flavor != rpc::AuthFlavor::kSys || !is_same_identity(credentials, header.sys);
  scratch.clear();
  rpc::encode_call(scratch, header.xid, header.procedure, &credentials);
  replace_header(header.size, scratch.xdr());
}

void OutgoingCall::replace_header(size_t old_header_bytes, rpc::Bytes header) {
  const size_t item_count = 1 + message_.bulk.size();
  if (item_count > kUsualItems) many_items_.resize(item_count);
  const std::span<rpc::Bulk> items(many_items_.empty() ? usual_items_.data() : many_items_.data(),
                                   item_count);
  std::copy(header.begin(), header.end(), header_.begin());
  items.front() = {0, rpc::Bytes(header_).first(header.size())};
  std::transform(message_.bulk.begin(), message_.bulk.end(), items.begin() + 1,
                 [&](const rpc::Bulk& item) {
                   return rpc::Bulk{item.position - old_header_bytes, item.data};
                 });
  message_ = {message_.xdr.subspan(old_header_bytes), items};
}

}  // namespace nfs::proxy
