// A client's side of RPCSEC_GSS. All its cryptography is GSSAPI's, and none is the server's.
#pragma once

#include <gssapi/gssapi_ext.h>
#include <gssapi/gssapi_krb5.h>

#include <stdexcept>
#include <string>
#include <vector>

#include "rpc/auth/security.h"
#include "rpc/wire/header.h"

namespace testing_gss {

using Wire = std::vector<std::byte>;
using rpc::Security;

inline void require(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

struct CallShape {
  uint32_t xid = 1;
  rpc::Procedure procedure;
  Security security = Security::kKrb5;
  uint32_t version = 1;
  uint32_t control = 0;
  std::optional<uint32_t> sequence;  // The next one, unless it is set.
  std::optional<uint32_t> sequence_in_body;
};

struct Answer {
  rpc::Status status = rpc::Status::kNoReply;
  Wire results;
};

class Initiator {
 public:
  // `ticket` is the user's own unless it is given, and is released with this.
  explicit Initiator(std::string service, gss_cred_id_t ticket = GSS_C_NO_CREDENTIAL)
      : ticket_(ticket) {
    gss_buffer_desc name{service.size(), service.data()};
    gss_import_name(&minor_, &name, GSS_KRB5_NT_PRINCIPAL_NAME, &service_);
  }
  Initiator(const Initiator&) = delete;
  ~Initiator() {
    gss_delete_sec_context(&minor_, &context_, nullptr);
    gss_release_name(&minor_, &service_);
    gss_release_cred(&minor_, &ticket_);
  }

  // The first token, or with the server's answer nothing.
  Wire step(rpc::Bytes answer = {}) {
    gss_buffer_desc input = buffer_of(answer);
    gss_buffer_desc output{};
    const OM_uint32 major = gss_init_sec_context(
        &minor_, ticket_, &context_, service_, gss_mech_krb5, is_mutual ? GSS_C_MUTUAL_FLAG : 0, 0,
        nullptr, &input, nullptr, &output, nullptr, nullptr);
    require(GSS_ERROR(major) == 0, "the client cannot set its context up");
    return take(output);
  }

  static Wire creation_call(CallShape shape, rpc::Bytes token) {
    if (shape.control == 0) shape.control = 1;
    shape.procedure.number = 0;
    rpc::XdrWriter out = header_of(shape, 0, {});
    out.u64(0);
    out.opaque(token);
    return out.message().flatten();
  }

  // Gives GSS-API's major status.
  uint32_t finish(rpc::Bytes reply) {
    rpc::XdrReader in(reply);
    require(rpc::decode_reply(in) == rpc::Status::kSuccess, "the set-up was denied");
    const rpc::Bytes given = in.opaque(rpc::kMaxAuthBytes);
    handle.assign(given.begin(), given.end());
    const uint32_t major = in.u32();
    in.u32();
    window = in.u32();
    const rpc::Bytes token = in.opaque(rpc::kMaxMessageBytes);
    if (major != GSS_S_COMPLETE) return major;
    if (is_mutual) step(token);
    check_verifier(reply, window);
    return major;
  }

  Wire call(const CallShape& shape, rpc::Bytes arguments) {
    last_sequence = shape.sequence ? *shape.sequence : ++next_sequence_;
    rpc::XdrWriter out = header_of(shape, last_sequence, handle);
    const Wire verifier = mic_of(out.xdr());
    out.u32(static_cast<uint32_t>(rpc::AuthFlavor::kGss));
    out.opaque(verifier);
    rpc::XdrWriter body;
    body.u32(shape.sequence_in_body.value_or(last_sequence));
    body.fixed(arguments);
    if (shape.security == Security::kKrb5p) {
      out.opaque(wrap(body.xdr()));
    } else if (shape.security == Security::kKrb5i) {
      out.opaque(body.xdr());
      out.opaque(mic_of(body.xdr()));
    } else {
      out.fixed(arguments);
    }
    return out.message().flatten();
  }

  // The reply to the last call. It throws if that is not the server's, or is damaged.
  Answer open(rpc::Bytes reply, Security security) {
    rpc::XdrReader in(reply);
    const rpc::Status status = rpc::decode_reply(in).value_or(rpc::Status::kNoReply);
    if (status <= rpc::Status::kSystemError) check_verifier(reply, last_sequence);
    if (status != rpc::Status::kSuccess) return {status};
    if (security == Security::kKrb5) {
      const rpc::Bytes results = reply.subspan(in.position());
      return {status, {results.begin(), results.end()}};
    }
    const rpc::Bytes sent = in.opaque(rpc::kMaxMessageBytes);
    if (security == Security::kKrb5i) check_mic(sent, in.opaque(rpc::kMaxAuthBytes));
    const Wire body = security == Security::kKrb5p ? unwrap(sent) : Wire(sent.begin(), sent.end());
    require(in.ok() && in.remaining() == 0, "the body has the wrong length");
    require(rpc::XdrReader(body).u32() == last_sequence, "the body is another call's");
    return {status, {body.begin() + 4, body.end()}};
  }

  Wire mic_of(rpc::Bytes data) {
    gss_buffer_desc input = buffer_of(data);
    gss_buffer_desc output{};
    require(gss_get_mic(&minor_, context_, 0, &input, &output) == 0, "cannot sign");
    return take(output);
  }

  Wire wrap(rpc::Bytes data, bool encrypts = true) {
    gss_buffer_desc input = buffer_of(data);
    gss_buffer_desc output{};
    require(gss_wrap(&minor_, context_, encrypts ? 1 : 0, 0, &input, nullptr, &output) == 0,
            "cannot wrap");
    return take(output);
  }

  Wire unwrap(rpc::Bytes token) {
    gss_buffer_desc input = buffer_of(token);
    gss_buffer_desc output{};
    int was_encrypted = 0;
    require(gss_unwrap(&minor_, context_, &input, &output, &was_encrypted, nullptr) == 0 &&
                was_encrypted != 0,
            "the reply cannot be decrypted");
    return take(output);
  }

  bool is_mutual = true;
  Wire handle;
  uint32_t window = 0;
  uint32_t last_sequence = 0;

 private:
  static gss_buffer_desc buffer_of(rpc::Bytes bytes) {
    return {bytes.size(), const_cast<std::byte*>(bytes.data())};
  }

  static rpc::XdrWriter header_of(const CallShape& shape, uint32_t sequence, rpc::Bytes context) {
    rpc::XdrWriter credential;
    for (const uint32_t word :
         {shape.version, shape.control, sequence, static_cast<uint32_t>(shape.security)}) {
      credential.u32(word);
    }
    credential.opaque(context);
    rpc::XdrWriter out;
    for (const uint32_t word : {shape.xid, 0U, 2U, shape.procedure.program, shape.procedure.version,
                                shape.procedure.number, 6U}) {
      out.u32(word);
    }
    out.opaque(credential.xdr());
    return out;
  }

  Wire take(gss_buffer_desc& buffer) {
    const auto* const start = static_cast<const std::byte*>(buffer.value);
    Wire bytes(start, start + buffer.length);
    gss_release_buffer(&minor_, &buffer);
    return bytes;
  }

  void check_mic(rpc::Bytes data, rpc::Bytes mic) {
    gss_buffer_desc message = buffer_of(data);
    gss_buffer_desc token = buffer_of(mic);
    require(gss_verify_mic(&minor_, context_, &message, &token, nullptr) == 0,
            "the reply has a bad checksum");
  }

  void check_verifier(rpc::Bytes reply, uint32_t number) {
    rpc::XdrReader in(reply);
    in.fixed(12);
    require(rpc::AuthFlavor{in.u32()} == rpc::AuthFlavor::kGss, "the reply is not signed");
    rpc::XdrWriter signed_number;
    signed_number.u32(number);
    check_mic(signed_number.xdr(), in.opaque(rpc::kMaxAuthBytes));
  }

  OM_uint32 minor_ = 0;
  gss_cred_id_t ticket_;
  gss_name_t service_ = GSS_C_NO_NAME;
  gss_ctx_id_t context_ = GSS_C_NO_CONTEXT;
  uint32_t next_sequence_ = 0;
};

}  // namespace testing_gss
