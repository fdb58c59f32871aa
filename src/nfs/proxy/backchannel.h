// Carries an NFSv4.1 upstream's calls to its client, and the answers back (RFC 8167).
//
// CREATE_SESSION passes unchanged, so the client itself tells the upstream how large a callback
// may be, and how many may be unanswered.
#pragma once

#include <optional>

#include "nfs/proxy/counters.h"
#include "rpc/dispatch/callback_channel.h"
#include "rpc/dispatch/connection.h"

namespace nfs::proxy {

using Record = rpc::CallbackChannel::Record;

// Gives what to send the upstream: the client's answer, or a refusal. None if the client has gone,
// or does not answer.
io::Task<std::optional<Record>> carry_callback(rpc::Connection& client, Counters& counters,
                                               Record callback);

// Tells the upstream that a callback cannot be delivered, so that it need not wait.
Record refuse_callback(const rpc::Connection& client, uint32_t xid);

}  // namespace nfs::proxy
