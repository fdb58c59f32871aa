// Takes an RPCSEC_GSS call through the steps of the authentication seam.
#pragma once

#include "rpc/dispatch/call.h"
#include "rpc/gss/service.h"

namespace rpc::gss {

// A call that creates or destroys a context is one to the NULL procedure, which runs as usual
// between unwrap() and wrap().
//
// Threads: one worker's loop.
class GssAuthenticator final : public Authenticator {
 public:
  // A larger body is worked on by another thread, so that the loop's other connections go on.
  static constexpr size_t kMaxBytesOnLoop = 32 << 10;

  explicit GssAuthenticator(Service& service) : service_(service) {}

  Status verify(Envelope& call) override;
  io::Task<Status> unwrap(Envelope& call) override;
  void begin_reply(Envelope& call, Status status, VersionRange supported) override;
  io::Task<Status> wrap(Envelope& call, size_t results_position) override;

 private:
  struct Exchange;

  Status answer_to_stranger(const Call& call, const Credential& credential);
  Status verify_header(const Call& call, Exchange& exchange);
  io::Task<Status> create_context(const Call& call, Exchange& exchange);
  void note_bad_checksum(const Call& call);

  Service& service_;
  XdrWriter spare_reply_;
};

}  // namespace rpc::gss
