// Requests for a connection whose host's name is still being looked up.
#pragma once

#include <deque>
#include <functional>

#include "io/watchers.h"
#include "rpc/dispatch/endpoint.h"
#include "rpc/rdma/verbs_handles.h"

namespace rpc::rdma {

// Threads: only the loop that listens.
// Ownership: it rejects those that it still holds, so destroy it before their event channel.
class HeldRequests {
 public:
  HeldRequests(const Endpoint& endpoint, std::function<void(CmEvent)> hand_over)
      : endpoint_(endpoint), hand_over_(std::move(hand_over)) {}
  ~HeldRequests() { reject_all(); }

  // Hands it over as soon as the name is known. If that takes long, the client must ask again.
  void take(CmEvent request);
  void reject_all();

 private:
  struct Held {
    CmEvent request;
    io::Clock::time_point deadline;
  };

  void review(Held held);
  void review_all();

  const Endpoint& endpoint_;
  const std::function<void(CmEvent)> hand_over_;
  std::deque<Held> held_;
  io::Timer timer_{[this] { review_all(); }};
};

}  // namespace rpc::rdma
