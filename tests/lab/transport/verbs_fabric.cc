// The test client's end of a connection, on a real device.
#include <rdmapool/verbs.h>

#include <deque>

#include "rpc/rdma/server.h"
#include "rpc/rdma/verbs_handles.h"
#include "tests/rpc/rdma/client.h"

namespace testing_rpc {
namespace {

using rdmapool::Access;
using rdmapool::MemoryRegion;

constexpr const char* kGuestAddress = "192.0.2.1";
constexpr uint32_t kPeerQueueDepth = 128;
constexpr size_t kPeerReceiveBytes = 4096;
constexpr int kResolveMilliseconds = 10000;

void require(bool done, const char* what) {
  if (!done) throw std::runtime_error(io::system_error(what).message());
}

class VerbsPeer final : public Peer {
 public:
  VerbsPeer(io::Address server, rpc::Bytes private_data)
      : channel_(must(rpc::rdma::open_event_channel())),
        private_data_(private_data.begin(), private_data.end()) {
    rdma_cm_id* id = nullptr;
    require(rdma_create_id(channel_.get(), &id, nullptr, RDMA_PS_TCP) == 0, "rdma_create_id");
    id_.reset(id);
    require(rdma_resolve_addr(id, nullptr, const_cast<sockaddr*>(server.raw()),
                              kResolveMilliseconds) == 0,
            "rdma_resolve_addr");
  }

  ~VerbsPeer() override {
    if (id_->qp != nullptr) rdma_destroy_qp(id_.get());
  }

  Segment expose(std::span<std::byte> memory) override {
    const MemoryRegion& region =
        add_region(memory, Access::kLocalWrite | Access::kRemoteRead | Access::kRemoteWrite);
    return {raw(region.rkey()), static_cast<uint32_t>(memory.size()),
            reinterpret_cast<uintptr_t>(memory.data())};
  }

  void send(rpc::Bytes message) override {
    Data& copy = sent_.emplace_back(message.begin(), message.end());
    ibv_sge memory{reinterpret_cast<uintptr_t>(copy.data()), static_cast<uint32_t>(copy.size()),
                   raw(add_region(copy, Access::kLocalWrite).lkey())};
    ibv_send_wr request{
        .sg_list = &memory, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};
    ibv_send_wr* refused = nullptr;
    if (ibv_post_send(id_->qp, &request, &refused) != 0) over_ = true;
  }

  std::optional<Data> try_receive() override {
    advance();
    if (received_.empty()) return std::nullopt;
    Data message = std::move(received_.front());
    received_.pop_front();
    return message;
  }

  bool is_connected() override {
    advance();
    return connected_;
  }
  bool is_over() override {
    advance();
    return over_ && received_.empty();
  }
  Data server_private_data() override { return server_private_data_; }

 private:
  const MemoryRegion& add_region(std::span<std::byte> memory, Access access) {
    return *regions_.emplace_back(must(MemoryRegion::create(domain_, memory, access)));
  }

  void advance() {
    while (auto event = rpc::rdma::next_event(channel_.get())) {
      if (event->type == RDMA_CM_EVENT_ADDR_RESOLVED) {
        require(rdma_resolve_route(id_.get(), kResolveMilliseconds) == 0, "rdma_resolve_route");
      } else if (event->type == RDMA_CM_EVENT_ROUTE_RESOLVED) {
        connect();
      } else if (event->type == RDMA_CM_EVENT_ESTABLISHED) {
        connected_ = true;
        server_private_data_ = event->private_data;
      } else {
        over_ = true;
      }
    }
    ibv_wc completion{};
    while (completions_ && ibv_poll_cq(completions_.get(), 1, &completion) == 1) {
      if (completion.status != IBV_WC_SUCCESS) {
        over_ = true;
      } else if (completion.opcode == IBV_WC_RECV) {
        const std::byte* start = &receive_memory_[completion.wr_id * kPeerReceiveBytes];
        received_.emplace_back(start, start + completion.byte_len);
        post_receive(completion.wr_id);
      }
    }
  }

  // With the parameters that Linux uses.
  void connect() {
    domain_ = must(rdmapool::ProtectionDomain::allocate(id_->verbs));
    completions_.reset(ibv_create_cq(id_->verbs, 2 * kPeerQueueDepth, nullptr, nullptr, 0));
    require(completions_ != nullptr, "ibv_create_cq");
    ibv_qp_init_attr attributes{.send_cq = completions_.get(),
                                .recv_cq = completions_.get(),
                                .cap = {kPeerQueueDepth, kPeerQueueDepth, 1, 1},
                                .qp_type = IBV_QPT_RC};
    require(rdma_create_qp(id_.get(), domain_->get(), &attributes) == 0, "rdma_create_qp");
    receive_key_ = raw(add_region(receive_memory_, Access::kLocalWrite).lkey());
    for (uint64_t slot = 0; slot < kPeerQueueDepth; ++slot) post_receive(slot);
    rdma_conn_param parameters{.private_data = private_data_.data(),
                               .private_data_len = static_cast<uint8_t>(private_data_.size()),
                               .responder_resources = 16,
                               .initiator_depth = 0,
                               .retry_count = 6,
                               .rnr_retry_count = 0};
    require(rdma_connect(id_.get(), &parameters) == 0, "rdma_connect");
  }

  void post_receive(uint64_t slot) {
    ibv_sge memory{reinterpret_cast<uintptr_t>(&receive_memory_[slot * kPeerReceiveBytes]),
                   kPeerReceiveBytes, receive_key_};
    ibv_recv_wr request{.wr_id = slot, .sg_list = &memory, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    if (ibv_post_recv(id_->qp, &request, &refused) != 0) over_ = true;
  }

  rpc::rdma::EventChannel channel_;
  rpc::rdma::CmId id_;
  std::shared_ptr<rdmapool::ProtectionDomain> domain_;
  rpc::rdma::CompletionQueue completions_;
  Data private_data_;
  Data server_private_data_;
  Data receive_memory_ = Data(kPeerQueueDepth * kPeerReceiveBytes);
  uint32_t receive_key_ = 0;
  std::list<Data> sent_;
  std::deque<Data> received_;
  std::vector<std::shared_ptr<MemoryRegion>> regions_;
  bool connected_ = false;
  bool over_ = false;
};

class VerbsFabric final : public Fabric {
 public:
  VerbsFabric(ProbeServer& server, const rpc::rdma::Settings& settings)
      : server_(server), listener_(*server.memory, settings, {&server.endpoint}) {
    must(listener_.listen(address_));
  }

  ~VerbsFabric() override {
    listener_.stop_listening();
    server_.program.set_gate(true);
    server_.stop();
  }

  std::unique_ptr<Peer> connect(rpc::Bytes private_data) override {
    return std::make_unique<VerbsPeer>(address_, private_data);
  }

 private:
  ProbeServer& server_;
  const io::Address address_ = *io::Address::parse(kGuestAddress, 20049);
  rpc::rdma::Server listener_;
};

}  // namespace

std::unique_ptr<Fabric> make_fabric(ProbeServer& server, const rpc::rdma::Settings& settings) {
  return std::make_unique<VerbsFabric>(server, settings);
}

}  // namespace testing_rpc
