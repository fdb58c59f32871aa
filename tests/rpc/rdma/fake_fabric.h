// A fabric in memory that moves real bytes, checks every rule of verbs that the transport relies
// on, and fails when it is told to. Everything runs on the test's loop, so a seed replays.
#pragma once

#include <rdmapool/registrar.h>

#include <map>
#include <random>

#include "rpc/rdma/connection.h"
#include "tests/rpc/rdma/client.h"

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

class FakeFabric final : public Fabric {
 public:
  FakeFabric(ProbeServer& server, const rpc::rdma::Settings& settings);
  // Stops the server.
  ~FakeFabric() override;

  std::unique_ptr<Peer> connect(rpc::Bytes private_data) override;
  void remove_device();

  // These hold for the connections made while they are set.
  rpc::rdma::DeviceTraits traits{.can_invalidate = true, .max_gather = 3, .max_queue_depth = 1024};
  io::Address client_address = *io::Address::parse("192.0.2.2", 40000);
  std::function<bool(Fault)> fails;

  std::function<bool()> registration_fails;
  std::function<bool()> shared_receive_fails;
  bool paused = false;  // Work requests stay posted.
  std::mt19937 random;  // Chooses which of a link's queues moves next.
  std::vector<uint32_t> invalidated_keys;

 private:
  class Regions;
  class FakeLink;
  class FakePeer;
  struct Wire;

  ProbeServer& server_;
  const rpc::rdma::Settings settings_;
  std::shared_ptr<Regions> regions_;
  rpc::rdma::SharedReceives shared_;
  io::List<FakeLink> links_;
};

}  // namespace testing_rpc
