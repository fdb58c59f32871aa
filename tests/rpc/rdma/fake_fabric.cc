#include "tests/rpc/rdma/fake_fabric.h"

#include "rpc/rdma/relaxed_ordering.h"
#include "tests/rpc/rdma/fake_link.h"

namespace testing_rpc {
namespace {

// A sanitizer makes the suites five times slower, and the hostile cards reach the same code.
bool runs_every_card() {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  const char* const matrix = std::getenv("LAB_MATRIX");
  return matrix != nullptr && std::string_view(matrix) == "whole";
#else
  return true;
#endif
}

}  // namespace

class FakeFabric::FakePeer final : public Peer {
 public:
  explicit FakePeer(std::shared_ptr<Wire> wire) : wire_(std::move(wire)) {}
  ~FakePeer() override {
    wire_->over = true;
    if (wire_->wake_server) wire_->wake_server();
  }

  Segment expose(std::span<std::byte> memory) override {
    return wire_->exposed.emplace_back(Segment{static_cast<uint32_t>(wire_->exposed.size()),
                                               static_cast<uint32_t>(memory.size()),
                                               reinterpret_cast<uintptr_t>(memory.data())});
  }
  void send(rpc::Bytes message) override {
    wire_->to_server.emplace_back(message.begin(), message.end());
    if (wire_->wake_server) wire_->wake_server();
  }
  std::optional<Data> try_receive() override {
    if (wire_->to_client.empty()) return std::nullopt;
    Data message = std::move(wire_->to_client.front());
    wire_->to_client.pop_front();
    return message;
  }
  bool is_connected() override { return wire_->connected; }
  bool is_over() override { return wire_->over; }
  Data server_private_data() override { return wire_->server_private_data; }

 private:
  std::shared_ptr<Wire> wire_;
};

FakeFabric::FakeFabric(ProbeServer& server, const rpc::rdma::Settings& settings, const Card& model)
    : card(model),
      server_(server),
      settings_(settings),
      regions_(std::make_shared<Regions>(*this)),
      keys_(must(server.pool->attach(
          settings.relaxed_ordering ? rpc::rdma::with_relaxed_ordering(regions_) : regions_))) {
  settings_.receive_drain_limit = std::chrono::milliseconds(1);
}

FakeFabric::~FakeFabric() {
  for (Sleep* sleep : {&in_accept, &in_release, &after_accept, &after_release}) sleep->end();
  server_.program.set_gate(true);
  server_.stop();
  EXPECT_TRUE(server_.run_until([this] { return links_.empty(); }));
  server_.pool->detach(keys_);
}

std::unique_ptr<Peer> FakeFabric::connect(rpc::Bytes private_data) {
  const auto wire = std::make_shared<Wire>();
  wire->client_receive_bytes = rpc::rdma::PrivateData::decode(private_data).receive_bytes;
  auto link = std::make_unique<FakeLink>(*this, wire, private_data);
  links_.push_back(*link);
  rpc::rdma::serve_link(server_.endpoint, settings_, std::move(link), shared_, device_threads_);
  return std::make_unique<FakePeer>(wire);
}

void FakeFabric::remove_device() {
  for (FakeLink& link : links_) link.cut();
}

void FakeFabric::disconnect_unnoticed() {
  FakeLink* newest = nullptr;
  for (FakeLink& link : links_) newest = &link;
  ASSERT_NE(newest, nullptr);
  newest->disconnect_unnoticed();
}

void FakeFabric::wake() {
  for (FakeLink& link : links_) link.wake();
}

std::vector<Rig> rigs() {
  std::vector<Rig> all;
  for (const Card& card : kCards) {
    if (!runs_every_card() && !card.name.starts_with("hostile")) continue;
    all.push_back({card.name, false});
    if (!card.has(kIwarp) && card.shared_depth > 0) all.push_back({card.name, true});
  }
  return all;
}

std::unique_ptr<Fabric> make_fabric(ProbeServer& server, const rpc::rdma::Settings& settings,
                                    std::string_view card) {
  return std::make_unique<FakeFabric>(server, settings, card_named(card));
}

}  // namespace testing_rpc
