#include "nfs/proxy/outgoing_call.h"

#include <algorithm>

#include "nfs/access/squashing.h"
#include "nfs/proxy/protocol.h"

namespace nfs::proxy {
namespace {

rpc::AuthSys credential_for(const access::Identity& identity, const rpc::CallHeader& header) {
  rpc::AuthSys sys = header.flavor == rpc::AuthFlavor::kSys ? header.sys : rpc::AuthSys();
  sys.uid = identity.uid();
  sys.gid = identity.gid();
  const std::span<const uint32_t> groups = identity.groups();  // No more than the client stated.
  sys.group_count = static_cast<uint32_t>(groups.size());
  std::copy(groups.begin(), groups.end(), sys.group_slots.begin());
  return sys;
}

}  // namespace

OutgoingCall::OutgoingCall(const rpc::Call& original, const access::Caller& caller,
                           const access::IdentityMap& identities, rpc::XdrWriter& scratch)
    : message_(original.message), header_view_(message_.xdr.first(original.header.size)) {
  const rpc::CallHeader& header = original.header;
  const bool is_ping =
      header.procedure.number == kNullProcedure && header.flavor == rpc::AuthFlavor::kNone;
  if (identities.squash == access::Squash::kNone || is_ping) return;

  // A caller with no credentials gets the proxy's anonymous user, since the upstream's may be root.
  const access::Identity identity(caller.credentials, identities);
  squashed_ = !caller.credentials || !identity.is(*caller.credentials);
  const rpc::AuthSys credential = credential_for(identity, header);
  scratch.clear();
  rpc::encode_call(scratch, header.xid, header.procedure, &credential);
  std::copy(scratch.xdr().begin(), scratch.xdr().end(), header_.begin());
  header_view_ = rpc::Bytes(header_).first(scratch.size());
  message_ = message_.with_start_replaced(header.size, header_view_);
}

}  // namespace nfs::proxy
