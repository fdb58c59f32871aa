#include "rpc/rdma/held_requests.h"

#include "io/log.h"
#include "rpc/rdma/verbs_link.h"

namespace rpc::rdma {
namespace {

constexpr size_t kMaxHeldRequests = 256;
constexpr auto kLongestHold = std::chrono::seconds(2);
constexpr auto kHeldReviewInterval = std::chrono::milliseconds(10);

}  // namespace

void HeldRequests::take(CmEvent request) {
  review({std::move(request), io::Clock::now() + kLongestHold});
}

void HeldRequests::reject_all() {
  for (const Held& held : std::exchange(held_, {})) reject(held.request);
}

void HeldRequests::review(Held held) {
  const io::Address peer(rdma_get_peer_addr(held.request.id));
  const io::Address local(rdma_get_local_addr(held.request.id));
  if (!endpoint_.awaits_name(peer, local)) return hand_over_(std::move(held.request));
  if (held_.size() == kMaxHeldRequests || io::Clock::now() >= held.deadline) {
    io::log(io::LogLevel::kWarning,
            "put off an RDMA connection from {}: its name is still being looked up", peer.text());
    return reject(held.request);
  }
  held_.push_back(std::move(held));
  if (!timer_.running()) timer_.start(kHeldReviewInterval);
}

void HeldRequests::review_all() {
  for (Held& held : std::exchange(held_, {})) review(std::move(held));
}

}  // namespace rpc::rdma
