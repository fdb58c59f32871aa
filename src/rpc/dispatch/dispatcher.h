// Takes a whole call from a transport, and gives it a whole reply.
#pragma once

#include "rpc/dispatch/reply_cache.h"
#include "rpc/dispatch/service_table.h"

namespace rpc {

// Threads: only the worker's loop.
class Dispatcher {
 public:
  Dispatcher(ReplyCache& reply_cache, Counters& counters)
      : reply_cache_(reply_cache), counters_(counters) {}

  // Takes call.message, a call or the answer to a callback. True if call.reply is then to be sent.
  io::Task<bool> serve(Call& call);

 private:
  io::Task<Status> run(Call& call, CountedProgram& counted, Authenticator& authenticator);

  ReplyCache& reply_cache_;
  Counters& counters_;
};

}  // namespace rpc
