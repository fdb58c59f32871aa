#include "tests/rpc/rdma/fake_fabric.h"

#include <deque>

namespace testing_rpc {
namespace {

using rdmapool::Access;

struct PostedReceives final : rpc::rdma::ReceiveTarget {
  explicit PostedReceives(uint32_t limit) : depth(limit) {}

  bool post_receive(uint64_t id, ibv_sge memory) override {
    if (refuses && refuses()) return false;
    EXPECT_LT(posted.size(), depth) << "the receive queue overflowed";
    for (const auto& other : posted) EXPECT_NE(other.first, id) << "a receive was posted twice";
    posted.emplace_back(id, memory);
    return true;
  }

  size_t depth;
  std::function<bool()> refuses;
  std::deque<std::pair<uint64_t, ibv_sge>> posted;
};

std::span<std::byte> span_at(uint64_t address, size_t bytes) {
  return {reinterpret_cast<std::byte*>(address), bytes};
}

}  // namespace

class FakeFabric::Regions final : public rdmapool::Registrar {
 public:
  explicit Regions(FakeFabric& fabric) : fabric_(fabric) {}

  io::Result<rdmapool::Registration> register_region(std::span<std::byte> memory,
                                                     Access access) override {
    if (fabric_.registration_fails && fabric_.registration_fails()) {
      return io::Error::fixed(ENOMEM, "an injected registration failure");
    }
    regions_[++last_key_] = {memory, access};
    return rdmapool::Registration{{rdmapool::LocalKey{last_key_}, rdmapool::RemoteKey{last_key_}}};
  }

  bool deregister_region(const rdmapool::Registration& registration) noexcept override {
    EXPECT_EQ(regions_.erase(raw(registration.keys.lkey)), 1);
    return true;
  }

  // What the device may use through `element`. Empty, and a failure, if it is not registered so.
  std::span<std::byte> resolve(const ibv_sge& element, bool remote_write) const {
    const auto found = regions_.find(element.lkey);
    const auto bytes = span_at(element.addr, element.length);
    if (found == regions_.end() || bytes.data() < found->second.first.data() ||
        bytes.data() + bytes.size() > found->second.first.data() + found->second.first.size()) {
      ADD_FAILURE() << "a work request names memory outside its region";
      return {};
    }
    EXPECT_EQ(found->second.second,
              remote_write ? Access::kLocalWrite | Access::kRemoteWrite : Access::kLocalWrite);
    return bytes;
  }

 private:
  FakeFabric& fabric_;
  uint32_t last_key_ = 0;
  std::map<uint32_t, std::pair<std::span<std::byte>, Access>> regions_;
};

// What both ends of a connection see.
struct FakeFabric::Wire {
  bool connected = false;
  bool over = false;
  size_t client_receive_bytes = 0;
  Data server_private_data;
  std::deque<Data> to_server;
  std::deque<Data> to_client;
  std::vector<Segment> exposed;  // A key is an index here.
  std::function<void()> wake_server;
};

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

class FakeFabric::FakeLink final : public rpc::rdma::Link, public io::ListNode {
 public:
  FakeLink(FakeFabric& fabric, std::shared_ptr<Wire> wire, rpc::Bytes private_data)
      : fabric_(fabric),
        wire_(std::move(wire)),
        fails_(fabric.fails),
        request_{fabric.client_address,
                 *io::Address::parse("192.0.2.1", 20049),
                 {private_data.begin(), private_data.end()},
                 fabric.traits},
        step_timer_([this] { step(); }) {
    wire_->wake_server = [this] { wake(); };
  }

  ~FakeLink() override {
    // The device could have used these up to now.
    for (const Work& work : sends_) check_unchanged(work);
    wire_->over = true;
    wire_->wake_server = nullptr;
  }

  const rpc::rdma::ConnectRequest& request() const override { return request_; }

  std::unique_ptr<ReceiveTarget> make_shared_queue(uint32_t depth) override {
    if (request_.device.reads_need_remote_write) return nullptr;
    auto queue = std::make_unique<PostedReceives>(depth);
    queue->refuses = [&fabric = fabric_] {
      return fabric.shared_receive_fails && fabric.shared_receive_fails();
    };
    return queue;
  }

  io::Result<void> open(rpc::rdma::LinkEvents& events, const Queues& queues) override {
    if (fails(Fault::kOpen)) return io::Error::fixed(ENOMEM, "an injected failure to open");
    EXPECT_LE(queues.send_depth, request_.device.max_queue_depth);
    events_ = &events;
    send_depth_ = queues.send_depth;
    own_receives_.depth = queues.receive_depth;
    if (queues.shared != nullptr) receives_ = static_cast<PostedReceives*>(queues.shared);
    return {};
  }

  io::Result<void> accept(rpc::Bytes private_data) override {
    if (fails(Fault::kAccept)) return io::Error::fixed(EINVAL, "an injected failure to accept");
    wire_->server_private_data.assign(private_data.begin(), private_data.end());
    wire_->connected = true;
    wake();
    return {};
  }

  bool post_receive(uint64_t id, ibv_sge memory) override {
    return !fails(Fault::kPostReceive) && own_receives_.post_receive(id, memory);
  }

  io::SysResult<void> post_sends(ibv_send_wr& chain) override {
    wake();
    for (const ibv_send_wr* request = &chain; request != nullptr; request = request->next) {
      if (fails(Fault::kPostSend)) return io::Errno{ENOMEM};
      EXPECT_LT(sends_.size() + unreported_, send_depth_) << "the send queue overflowed";
      EXPECT_LE(request->num_sge, request_.device.max_gather);
      Work work{*request, {request->sg_list, request->sg_list + request->num_sge}};
      work.content = gather(work);
      sends_.push_back(std::move(work));
    }
    return {};
  }

  void poll() override {}

  void disconnect() override {
    wire_->over = true;
    wake();
  }

  void wake() {
    if (events_ != nullptr && !step_timer_.running()) step_timer_.start({});
  }

 private:
  struct Work {
    ibv_send_wr request;
    std::vector<ibv_sge> elements;
    Data content;  // As it was when posted.
  };

  bool fails(Fault fault) const { return fails_ && fails_(fault); }

  std::span<std::byte> resolve(const Work& work, const ibv_sge& element) const {
    return fabric_.regions_->resolve(element, work.request.opcode == IBV_WR_RDMA_READ &&
                                                  request_.device.reads_need_remote_write);
  }

  Data gather(const Work& work) const {
    Data content;
    for (const ibv_sge& element : work.elements) {
      const auto bytes = resolve(work, element);
      content.insert(content.end(), bytes.begin(), bytes.end());
    }
    return content;
  }

  // Under ASan this also catches memory that has gone back to the pool.
  void check_unchanged(const Work& work) const {
    EXPECT_TRUE(same(gather(work), work.content)) << "posted memory was reused";
  }

  void step() {
    for (size_t steps = 1 + fabric_.random() % 8; steps > 0 && !wire_->over; --steps) {
      const bool can_receive = wire_->connected && !wire_->to_server.empty();
      const bool can_send = !sends_.empty() && !fabric_.paused;
      if (!can_receive && !can_send) return;
      if (fails(Fault::kDisconnect)) {
        wire_->over = true;
      } else if (can_receive && (!can_send || fabric_.random() % 2 == 0)) {
        receive();
      } else {
        execute();
      }
    }
    if (!wire_->over) return wake();

    // Either of these may come first. Only some sends are flushed, as when a device is removed.
    if (fabric_.random() % 2 == 0) events_->on_broken("the client disconnected");
    while (!sends_.empty() && fabric_.random() % 4 != 0) execute();
    while (!own_receives_.posted.empty()) complete_receive(IBV_WC_WR_FLUSH_ERR, 0);
    events_->on_broken("the client disconnected");
    events_->on_receives_drained();
  }

  void receive() {
    if (receives_->posted.empty()) {  // The client would retry.
      EXPECT_TRUE(receives_ != &own_receives_ || fails_) << "a call found no receive posted";
      if (receives_ == &own_receives_) wire_->over = true;
      return;
    }
    const Data message = std::move(wire_->to_server.front());
    wire_->to_server.pop_front();
    const auto memory = fabric_.regions_->resolve(receives_->posted.front().second, false);
    if (message.size() > memory.size()) return complete_receive(IBV_WC_LOC_LEN_ERR, 0);
    if (fails(Fault::kFailReceive)) return complete_receive(IBV_WC_GENERAL_ERR, 0);
    std::copy(message.begin(), message.end(), memory.begin());
    complete_receive(IBV_WC_SUCCESS, static_cast<uint32_t>(message.size()));
  }

  void complete_receive(ibv_wc_status status, uint32_t bytes) {
    if (status != IBV_WC_SUCCESS) wire_->over = true;
    const uint64_t id = receives_->posted.front().first;
    receives_->posted.pop_front();
    events_->on_completion({.wr_id = id, .status = status, .byte_len = bytes});
  }

  void execute() {
    const Work work = std::move(sends_.front());
    sends_.pop_front();
    check_unchanged(work);
    const ibv_wc_status status = wire_->over ? IBV_WC_WR_FLUSH_ERR : move_bytes(work);
    if (status != IBV_WC_SUCCESS) wire_->over = true;
    ++unreported_;  // A slot is free only once a completion has covered it.
    if (status == IBV_WC_SUCCESS && (work.request.send_flags & IBV_SEND_SIGNALED) == 0) return;
    unreported_ = 0;
    events_->on_completion({.wr_id = work.request.wr_id, .status = status});
  }

  ibv_wc_status move_bytes(const Work& work) {
    const ibv_send_wr& request = work.request;
    if (request.opcode == IBV_WR_SEND || request.opcode == IBV_WR_SEND_WITH_INV) {
      if (fails(Fault::kFailSend)) return IBV_WC_RETRY_EXC_ERR;
      EXPECT_LE(work.content.size(), wire_->client_receive_bytes);
      if (request.opcode != IBV_WR_SEND)
        fabric_.invalidated_keys.push_back(request.invalidate_rkey);
      wire_->to_client.push_back(work.content);
      return IBV_WC_SUCCESS;
    }

    const bool reading = request.opcode == IBV_WR_RDMA_READ;
    const auto [address, key] = request.wr.rdma;
    if (fails(reading ? Fault::kFailRead : Fault::kFailWrite) || key >= wire_->exposed.size()) {
      return IBV_WC_REM_ACCESS_ERR;
    }
    const Segment& exposed = wire_->exposed[key];
    if (address < exposed.address ||
        address + work.content.size() > exposed.address + exposed.bytes) {
      return IBV_WC_REM_ACCESS_ERR;
    }
    const auto remote = span_at(address, work.content.size());
    if (reading) {
      std::copy(remote.begin(), remote.end(), resolve(work, work.elements.front()).begin());
    } else {
      std::copy(work.content.begin(), work.content.end(), remote.begin());
    }
    return IBV_WC_SUCCESS;
  }

  FakeFabric& fabric_;
  std::shared_ptr<Wire> wire_;
  std::function<bool(Fault)> fails_;
  rpc::rdma::ConnectRequest request_;
  rpc::rdma::LinkEvents* events_ = nullptr;
  PostedReceives own_receives_{0};
  PostedReceives* receives_ = &own_receives_;
  std::deque<Work> sends_;
  size_t send_depth_ = 0;
  size_t unreported_ = 0;
  io::Timer step_timer_;
};

FakeFabric::FakeFabric(ProbeServer& server, const rpc::rdma::Settings& settings)
    : server_(server), settings_(settings), regions_(std::make_shared<Regions>(*this)) {
  traits.keys = must(server.pool->attach(regions_));
}

FakeFabric::~FakeFabric() {
  server_.program.set_gate(true);
  server_.stop();
  server_.pool->detach(traits.keys);
}

std::unique_ptr<Peer> FakeFabric::connect(rpc::Bytes private_data) {
  const auto wire = std::make_shared<Wire>();
  wire->client_receive_bytes = rpc::rdma::PrivateData::decode(private_data).receive_bytes;
  auto link = std::make_unique<FakeLink>(*this, wire, private_data);
  links_.push_back(*link);
  rpc::rdma::serve_link(server_.endpoint, settings_, std::move(link), shared_);
  return std::make_unique<FakePeer>(wire);
}

void FakeFabric::remove_device() {
  for (FakeLink& link : links_) link.disconnect();
}

std::unique_ptr<Fabric> make_fabric(ProbeServer& server, const rpc::rdma::Settings& settings) {
  return std::make_unique<FakeFabric>(server, settings);
}

}  // namespace testing_rpc
