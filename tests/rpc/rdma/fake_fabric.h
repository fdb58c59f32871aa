// A fabric in memory that moves real bytes, checks every rule of verbs that the transport relies
// on, behaves like a given card, and fails when it is told to. Its state belongs to the test's
// loop.
#pragma once

#include <rdmapool/registrar.h>

#include <atomic>
#include <map>
#include <random>
#include <set>

#include "rpc/rdma/connection.h"
#include "tests/rpc/rdma/cards.h"
#include "tests/rpc/rdma/client.h"
#include "tests/rpc/rdma/fake_completions.h"

namespace testing_rpc {

enum class Fault {
  kOpen,
  kAccept,
  kPostReceive,
  kPostSend,
  kFailReceive,
  kFailRead,
  kFailWrite,
  kFailSend,
  kDisconnect,  // Asked before each step that a link takes.
  kCount,
};

// Holds up the calls that a card sleeps in.
struct Sleep {
  void end() {
    lasts = false;
    lasts.notify_all();
  }

  std::atomic<bool> lasts = false;
  std::atomic<int> sleepers = 0;
};

class FakeFabric final : public Fabric {
 public:
  FakeFabric(ProbeServer& server, const rpc::rdma::Settings& settings, const Card& model = kMlx5);
  // Stops the server.
  ~FakeFabric() override;

  std::unique_ptr<Peer> connect(rpc::Bytes private_data) override;
  void remove_device();
  // Ends the newest connection. Its requests are flushed only when its queue pair is destroyed.
  void disconnect_unnoticed();

  // These hold for the connections made while they are set.
  Card card;
  io::Address client_address = *io::Address::parse("192.0.2.2", 40000);
  std::function<bool(Fault)> fails;

  std::function<bool()> registration_fails;
  std::function<bool()> shared_receive_fails;
  bool paused = false;         // Work requests stay posted.
  bool reads_paused = false;   // Only Reads do.
  bool socket_paused = false;  // What an iWARP card has given to TCP stays there.
  Sleep in_accept;
  Sleep in_release;
  Sleep after_accept;  // These two hold up any card's call, once it has taken effect.
  Sleep after_release;
  size_t lockable_queue_bytes = SIZE_MAX;
  std::mt19937 random;  // Chooses which of a link's queues moves next.

  // Call it after a pause ends.
  void wake();

  std::vector<uint32_t> invalidated_keys;
  size_t locked_queue_bytes = 0;
  size_t sends_that_found_no_receive = 0;
  size_t receive_posts = 0;  // Calls, each with a chain.
  size_t inline_sends = 0;
  size_t signalled_requests = 0;
  size_t relaxed_registrations = 0;  // With those that were refused.
  io::List<FakeCompletions> completion_queues;

 private:
  class Regions;
  class FakeLink;
  class FakePeer;
  struct Wire;

  ProbeServer& server_;
  rpc::rdma::Settings settings_;
  std::shared_ptr<Regions> regions_;
  rdmapool::DeviceId keys_;
  bool refused_invalidation_ = false;
  std::set<uint32_t> queue_pair_numbers_;
  std::shared_ptr<rpc::rdma::SharedQueues> shared_ = std::make_shared<rpc::rdma::SharedQueues>();
  io::List<FakeLink> links_;
  io::BlockingPool device_threads_;
};

}  // namespace testing_rpc
