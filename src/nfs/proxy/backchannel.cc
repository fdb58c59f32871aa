#include "nfs/proxy/backchannel.h"

#include <algorithm>

#include "io/log.h"
#include "rpc/rdma/settings.h"
#include "rpc/wire/header.h"

namespace nfs::proxy {
namespace {

constexpr size_t kMaxUnansweredOverTcp = 16;
// A client may drop a callback, and that must not block the later ones for ever.
constexpr auto kCallbackPatience = std::chrono::seconds(30);
constexpr auto kCallbackRetryPause = std::chrono::milliseconds(100);

}  // namespace

Backchannel::Backchannel(rpc::Connection& client, Counters& counters,
                         std::function<void(Record)> send_upstream)
    : client_(client),
      counters_(counters),
      send_upstream_(std::move(send_upstream)),
      max_unanswered_(client.transport() == rpc::Transport::kRdma
                          ? rpc::rdma::Settings::kBackchannelCredits
                          : kMaxUnansweredOverTcp),
      retry_([this] { send_waiting(); }) {}

void Backchannel::on_upstream_call(rpc::Bytes call) {
  if (waiting_.size() == kMaxWaiting) return refuse(rpc::load_u32(call.data()));
  waiting_.emplace_back(call.begin(), call.end());
  send_waiting();
}

void Backchannel::on_client_reply(rpc::Bytes reply) {
  const uint32_t xid = rpc::load_u32(reply.data());
  const auto call = std::find_if(unanswered_.begin(), unanswered_.end(),
                                 [xid](const Unanswered& sent) { return sent.xid == xid; });
  if (call == unanswered_.end()) return;
  unanswered_.erase(call);
  if (reply.size() > kMaxRecordBytes) {
    refuse(xid);
  } else {
    counters_.callback_replies.add();
    send_upstream_({reply.begin(), reply.end()});
  }
  send_waiting();
}

void Backchannel::refuse(uint32_t xid) {
  io::log(io::LogLevel::kWarning,
          "cannot carry a callback between the upstream and {}: it is too large, or too many wait",
          client_.peer().text());
  rpc::XdrWriter reply;
  rpc::encode_reply(reply, xid, rpc::Status::kSystemError);
  send_upstream_(reply.message().flatten());
}

void Backchannel::send_waiting() {
  if (client_.is_closed()) return waiting_.clear();
  const auto now = io::Clock::now();
  if (unanswered_.size() == max_unanswered_) {
    std::erase_if(unanswered_, [now](const Unanswered& sent) { return sent.given_up_at < now; });
  }
  while (!waiting_.empty() && unanswered_.size() < max_unanswered_) {
    const uint32_t xid = rpc::load_u32(waiting_.front().data());
    const auto sent = client_.send_call(waiting_.front());
    if (!sent && sent.error().code != EMSGSIZE) break;
    waiting_.pop_front();
    if (sent) {
      counters_.callbacks.add();
      unanswered_.push_back({xid, now + kCallbackPatience});
    } else {
      refuse(xid);
    }
  }
  if (!waiting_.empty()) retry_.start(kCallbackRetryPause);
}

}  // namespace nfs::proxy
