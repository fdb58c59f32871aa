// Arguments and results under krb5i and krb5p (RFC 2203, 5.3.2), worked on where they lie.
#pragma once

#include <vector>

#include "rpc/auth/authenticator.h"
#include "rpc/gss/tokens.h"

namespace rpc::gss {

// One call's protection.
//
// Threads: any, one at a time, except for lay_out_results().
class Bodies {
 public:
  Bodies(Tokens& tokens, Security security, uint32_t sequence)
      : tokens_(tokens), is_private_(security == Security::kKrb5p), sequence_(sequence) {}

  // What it adds to the results.
  size_t overhead_bytes() const { return prefix_bytes() + suffix_bytes(); }

  // Leaves the bare arguments in call.message, from call.header.size on. False if they are not
  // what the client sent with this header.
  bool open_arguments(Envelope& call) const;

  // Makes room around the results, and keeps their bulk items out of chunks of their own
  // (RFC 8166, 8.2.2.3). Only on the call's loop. `spare` is empty, and is left so.
  void lay_out_results(XdrWriter& reply, size_t results_position, XdrWriter& spare) const;
  // After that. It encrypts bulk items in their slices, which nothing else may be using.
  bool seal_results(XdrWriter& reply, size_t results_position) const;

 private:
  size_t prefix_bytes() const;
  size_t suffix_bytes() const;

  Tokens& tokens_;
  const bool is_private_;
  const uint32_t sequence_;
};

}  // namespace rpc::gss
