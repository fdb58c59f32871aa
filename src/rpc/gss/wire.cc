#include "rpc/gss/wire.h"

namespace rpc::gss {

io::Result<Credential, Status> decode_credential(const CallHeader& header) {
  XdrReader in(header.credential);
  const uint32_t version = in.u32();
  Credential credential{Control{in.u32_up_to(static_cast<uint32_t>(Control::kDestroy))}};
  credential.sequence = in.u32();
  const uint32_t service = in.u32();
  credential.handle = in.opaque(kMaxAuthBytes);
  // That status tells a client to try an older version (RFC 2203, 5.1).
  if (version != kVersion && credential.creates_context()) return Status::kRejectedCredentials;
  if (version != kVersion || !in.ok() || in.remaining() > 0) return Status::kBadCredentials;
  if (credential.control != Control::kData && header.procedure.number != 0) {
    return Status::kBadCredentials;
  }
  if (credential.creates_context()) return credential;
  if (service == 0 || service > static_cast<uint32_t>(Security::kKrb5p)) {
    return Status::kBadCredentials;
  }
  credential.security = static_cast<Security>(service);
  return credential;
}

void encode_creation(XdrWriter& out, const Creation& creation) {
  out.opaque(creation.handle);
  out.u32(creation.major_status);
  out.u32(creation.minor_status);
  out.u32(creation.window);
  out.opaque(creation.token);
}

}  // namespace rpc::gss
