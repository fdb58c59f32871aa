// Takes a whole call from a transport, and gives it a whole reply.
#pragma once

#include "rpc/dispatch/load/load_meter.h"
#include "rpc/dispatch/reply_cache.h"
#include "rpc/dispatch/service_table.h"

namespace rpc {

// Threads: only the worker's loop.
class Dispatcher {
 public:
  Dispatcher(ReplyCache& reply_cache, Counters& counters, LoadMeter& load)
      : reply_cache_(reply_cache), counters_(counters), load_(load) {}

  // Takes call.message, a call or the answer to a callback. True if call.reply is then to be sent.
  io::Task<bool> serve(Call& call);

 private:
  struct Outcome {
    io::Duration elapsed{};  // Until the program had its results.
    bool has_error = false;  // In those.
  };

  io::Task<Status> run(Call& call, CountedProgram& counted, Authenticator& authenticator,
                       Outcome& outcome);

  ReplyCache& reply_cache_;
  Counters& counters_;
  LoadMeter& load_;
};

}  // namespace rpc
