// Calls and replies for the proxy's tests, as whole messages.
#pragma once

#include <random>

#include "nfs/proxy/protocol.h"
#include "rpc/wire/header.h"

namespace testing_upstream {

using Wire = std::vector<std::byte>;
using nfs::proxy::Operation4;

inline constexpr rpc::Procedure nfs3(nfs::Procedure3 procedure) {
  return {nfs::kNfsProgram, 3, static_cast<uint32_t>(procedure)};
}
inline constexpr rpc::Procedure kGetattr = nfs3(nfs::Procedure3::kGetattr);
inline constexpr rpc::Procedure kRead = nfs3(nfs::Procedure3::kRead);
inline constexpr rpc::Procedure kWrite = nfs3(nfs::Procedure3::kWrite);
inline constexpr rpc::Procedure kRename = nfs3(nfs::Procedure3::kRename);
inline constexpr rpc::Procedure kCompound{nfs::kNfsProgram, 4, 1};
inline constexpr rpc::Procedure kMount{nfs::kMountProgram, 3, 1};
inline constexpr rpc::AuthSys kAlice{.machine = "client", .uid = 1001, .gid = 1001};

inline Wire noise(size_t bytes) {
  std::minstd_rand random(static_cast<unsigned>(bytes) + 1);
  Wire result(bytes);
  for (std::byte& byte : result) byte = static_cast<std::byte>(random());
  return result;
}

class Builder {
 public:
  static Builder call(uint32_t xid, rpc::Procedure procedure, const rpc::AuthSys* who = &kAlice) {
    Builder builder;
    rpc::encode_call(builder.out_, xid, procedure, who);
    return builder;
  }
  // RPCSEC_GSS: `service` is 1 for none, 2 for integrity and 3 for privacy.
  static Builder gss_call(uint32_t xid, rpc::Procedure procedure, uint32_t service) {
    return Builder()
        .words({xid, 0, 2, procedure.program, procedure.version, procedure.number})
        .words({6, 24, 1, 0, 77, service, 4, 0xc0ffee, 6})
        .opaque(noise(28));
  }
  static Builder reply(uint32_t xid, rpc::Status status = rpc::Status::kSuccess) {
    Builder builder;
    rpc::encode_reply(builder.out_, xid, status);
    return builder;
  }

  Builder&& words(std::initializer_list<uint32_t> values) && {
    for (const uint32_t value : values) out_.u32(value);
    return std::move(*this);
  }
  Builder&& fixed(size_t bytes) && {
    out_.fixed(noise(bytes));
    return std::move(*this);
  }
  Builder&& opaque(const Wire& bytes) && {
    out_.opaque(bytes);
    return std::move(*this);
  }
  Builder&& operation(Operation4 code) && {
    return std::move(*this).words({static_cast<uint32_t>(code)});
  }
  Builder&& result(Operation4 code, uint32_t status = 0) && {
    return std::move(*this).operation(code).words({status});
  }
  Wire wire() const { return out_.message().flatten(); }

 private:
  rpc::XdrWriter out_;
};

inline Wire plain_call(uint32_t xid, rpc::Procedure procedure = kGetattr) {
  return Builder::call(xid, procedure).opaque(noise(64)).wire();
}

inline Wire plain_reply(uint32_t xid, uint32_t result = 0) {
  return Builder::reply(xid).words({result}).wire();
}

inline Wire read3_call(uint32_t xid, uint32_t count) {
  return Builder::call(xid, kRead).opaque(noise(64)).words({0, 0, count}).wire();
}

inline Wire read3_reply(uint32_t xid, const Wire& data, bool with_attributes = true) {
  return Builder::reply(xid)
      .words({0, with_attributes})
      .fixed(with_attributes ? nfs::kAttributes3Bytes : 0)
      .words({static_cast<uint32_t>(data.size()), 1})
      .opaque(data)
      .wire();
}

// SEQUENCE, PUTFH with the longest handle, READ and GETATTR.
inline Wire read4_call(uint32_t xid, uint32_t count) {
  return Builder::call(xid, kCompound)
      .opaque(noise(5))
      .words({1, 4})
      .operation(Operation4::kSequence)
      .fixed(32)
      .operation(Operation4::kPutHandle)
      .opaque(noise(128))
      .operation(Operation4::kRead)
      .fixed(24)
      .words({count})
      .operation(Operation4::kGetAttributes)
      .words({1, 0x10})
      .wire();
}

inline Wire read4_reply(uint32_t xid, const Wire& data) {
  return Builder::reply(xid)
      .words({0})
      .opaque(noise(5))
      .words({4})
      .result(Operation4::kSequence)
      .fixed(36)
      .result(Operation4::kPutHandle)
      .result(Operation4::kRead)
      .words({1})
      .opaque(data)
      .result(Operation4::kGetAttributes)
      .words({1, 0x10})
      .opaque(noise(8))
      .wire();
}

inline rpc::CallHeader header_of(const Wire& call) {
  rpc::CallHeader header;
  if (rpc::decode_call(call, header) != rpc::Status::kSuccess) throw std::runtime_error("no call");
  return header;
}

inline std::optional<rpc::Status> status_of(const std::optional<Wire>& reply) {
  if (!reply) return std::nullopt;
  rpc::XdrReader in(*reply);
  return rpc::decode_reply(in);
}

}  // namespace testing_upstream
