// What an RPC service implements. It does not know the transport.
#pragma once

#include <span>
#include <string_view>

#include "io/task.h"
#include "rpc/dispatch/call.h"

namespace rpc {

struct ProgramInfo {
  uint32_t number = 0;
  VersionRange versions;
  std::string_view name;  // For statistics, in lower case: "nfs3".
  // By number, in upper case. Statistics cover only these.
  std::span<const std::string_view> procedure_names;
};

// Programs may share a number, each with versions of its own.
//
// Threads: each worker has its own instance.
class Program {
 public:
  virtual ~Program() = default;

  virtual ProgramInfo info() const = 0;

  // call.reply holds a success header, to append results to; a forwarder may replace it whole.
  // With any status but kSuccess, what was written is dropped.
  virtual io::Task<Status> handle(Call& call) = 0;

  // True if running the call twice would do harm. If it is sent again, even on another
  // connection or while it is still running, it then gets the first reply.
  virtual bool needs_reply_cache(const Call& /*call*/) const { return false; }

  // Other flavors are refused before handle().
  virtual bool accepts(AuthFlavor flavor) const {
    return flavor == AuthFlavor::kNone || flavor == AuthFlavor::kSys;
  }

  // An RPC reply from the client, valid until this returns. Every program hears each one.
  virtual void on_reply(Connection& /*connection*/, Bytes /*message*/) {}

  virtual void on_closed(Connection& /*connection*/) {}
};

}  // namespace rpc
