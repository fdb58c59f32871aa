#include "nfs/proxy/backchannel.h"

#include "io/log.h"
#include "rpc/wire/header.h"

namespace nfs::proxy {

io::Task<std::optional<Record>> carry_callback(rpc::Connection& client, Counters& counters,
                                               Record callback) {
  const uint32_t xid = rpc::load_u32(callback.data());
  const std::shared_ptr<rpc::CallbackChannel> channel = client.callbacks();
  auto calling = channel->call(std::move(callback), {.sent = &counters.callbacks});
  auto answer = co_await calling;
  if (answer) {
    counters.callback_replies.add();
    co_return std::move(*answer);
  }
  if (client.is_closed() || answer.error().code == ETIMEDOUT) co_return std::nullopt;
  co_return refuse_callback(client, xid);
}

Record refuse_callback(const rpc::Connection& client, uint32_t xid) {
  io::log(io::LogLevel::kWarning,
          "cannot carry a callback between the upstream and {}: it is too large, or too many wait",
          client.peer().text());
  rpc::XdrWriter reply;
  rpc::encode_reply(reply, xid, rpc::Status::kSystemError);
  return reply.message().flatten();
}

}  // namespace nfs::proxy
