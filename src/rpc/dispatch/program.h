// What an RPC program implements, and the set of them that makes a service.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "io/task.h"
#include "rpc/auth/plain.h"
#include "rpc/dispatch/call.h"

namespace rpc {

struct ProgramInfo {
  uint32_t number = 0;
  VersionRange versions;
  std::string_view name;  // For statistics, in lower case: "nfs3".
  // By number, in upper case. Statistics cover only these.
  std::span<const std::string_view> procedure_names;
  // Likewise, for a program that has count_operations().
  std::string_view operations_name;
  std::span<const std::string_view> operation_names;
};

// Programs may share a number, each with versions of its own.
//
// Threads: each worker has its own instance.
class Program {
 public:
  virtual ~Program() = default;

  virtual ProgramInfo info() const = 0;

  // Appends the results to call.reply. With any status but kSuccess, they are dropped.
  virtual io::Task<Status> handle(Call& call) = 0;

  // True if running the call twice would do harm. If it is sent again, even on another
  // connection or while it is still running, it then gets the first results.
  virtual bool needs_reply_cache(const Call& /*call*/) const { return false; }

  // Results are pushed out of that cache only by others of their group. Groups count modulo 16.
  virtual uint32_t reply_cache_group(const Call& call) const {
    return call.header.procedure.number;
  }

  // True if the reply, less its bulk items, will be a few KiB at most. Otherwise the client is
  // charged for XdrWriter::kSharedBlockBytes while the call runs, so fewer of its calls run at
  // once. A reply that outgrows its charge is sent if the client has room, and closes the
  // connection if not.
  virtual bool has_small_reply(const Call& /*call*/) const { return false; }

  // For statistics: whether `results`, as handle() wrote them, tell of an error.
  virtual bool reports_error(const Call& /*call*/, Bytes /*results*/) const { return false; }
  // For a call that is made of several, after handle() has succeeded.
  virtual void count_operations(const Call& /*call*/, io::Duration /*elapsed*/,
                                std::span<ProcedureCounters> /*by_number*/) const {}

  virtual void on_closed(Connection& /*connection*/) {}
};

// For results that start with a status, of which 0 is success.
inline bool starts_with_error(Bytes results) { return XdrReader(results).u32() != 0; }

// One worker's programs for one service.
//
// Threads: make, use and destroy it on that worker's loop.
// Ownership: destroy it after the endpoint has shut down.
class ProgramSet {
 public:
  virtual ~ProgramSet() = default;

  virtual std::vector<Program*> all() = 0;

  // Null refuses the call as too weak.
  virtual Authenticator* authenticator_for(const CallHeader& header) const {
    return PlainAuthenticator::for_flavor(header.flavor);
  }
};

}  // namespace rpc
