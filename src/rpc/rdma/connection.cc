#include "rpc/rdma/connection.h"

#include <algorithm>

#include "io/log.h"
#include "rpc/dispatch/recycled.h"
#include "rpc/rdma/chunks.h"

namespace rpc::rdma {
namespace {

constexpr uint32_t kSendSlotsPerCredit = 4;
constexpr uint32_t kMinSendSlots = 32;
constexpr size_t kMaxUnsentCallbacks = 32;
// Not every driver reports that a queue pair is done with its shared receive queue.
constexpr auto kReceiveDrainLimit = std::chrono::milliseconds(100);

std::shared_ptr<ReceiveQueue> receive_queue_for(Link& link, const Settings& settings,
                                                SharedReceives& shared) {
  if (auto existing = shared.lock()) return existing;
  const DeviceTraits& device = link.request().device;
  const auto shared_depth =
      static_cast<uint32_t>(Settings::kSharedReceiveSets * settings.receives());
  auto target = settings.shared_receive_queue ? link.make_shared_queue(shared_depth) : nullptr;
  const uint32_t capacity =
      target ? shared_depth : std::min(settings.receives(), device.max_queue_depth);
  auto queue = std::make_shared<ReceiveQueue>(std::move(target), capacity, settings.inline_bytes,
                                              device.keys);
  if (queue->shared_target() != nullptr) shared = queue;
  return queue;
}

class RdmaConnection final : public Connection, private LinkEvents {
 public:
  RdmaConnection(Endpoint& endpoint, const Settings& settings, std::unique_ptr<Link> link,
                 std::shared_ptr<ReceiveQueue> receives)
      : Connection(endpoint, Transport::kRdma, link->request().peer, link->request().local),
        settings_(settings),
        counters_(endpoint.counters()),
        receives_(std::move(receives)),
        link_(std::move(link)) {}

  io::Detached run() {
    const auto self = shared_from_this();
    const auto accepted = co_await accept();
    if (accepted) {
      counters_.rdma.accepted.add();
      co_await wait_until_closed();
      // A receive that is still with this link would be lost to the others.
      if (receives_->shared_target() != nullptr) {
        co_await receives_drained_.wait(kReceiveDrainLimit);
        link_->poll();
      }
    } else {
      note_refusal(endpoint(), peer(), accepted.error().message());
      close("it was refused");
    }
    link_.reset();
    if (sends_) sends_->abandon();
  }

  io::SysResult<void> send_call(Bytes message) override {
    if (is_closed()) return io::Errno{ENOTCONN};
    if (!direction_of(message)) return io::Errno{EINVAL};
    if (kMinHeaderBytes + message.size() > rules_.inline_bytes) return io::Errno{EMSGSIZE};
    if (unsent_callbacks_ == kMaxUnsentCallbacks) return io::Errno{ENOBUFS};
    send_callback(message);
    return {};
  }

  size_t max_unanswered_callbacks() const override { return Settings::kBackchannelCredits; }

 private:
  io::Task<io::Result<void>> accept() {
    const PrivateData theirs = PrivateData::decode(link_->request().private_data);
    const DeviceTraits device = link_->request().device;
    const uint32_t send_depth = std::min(
        std::max(kSendSlotsPerCredit * settings_.credits, kMinSendSlots), device.max_queue_depth);

    auto ring =
        co_await endpoint().memory().acquire_queue(settings_.send_ring_bytes(), cancellation());
    if (!ring) co_return ring.error();
    sends_.emplace(*this, *link_, send_depth, std::move(*ring));

    auto step = link_->open(*this, {send_depth, receives_->capacity(), receives_->shared_target()});
    if (!step) co_return step;
    receives_->attach(link_.get());
    step = co_await post_receives();
    if (!step) co_return step;
    if (is_closed()) co_return io::Error::fixed(ECANCELED, "it closed before it was accepted");

    credits_ = std::min(settings_.credits, receives_->depth() - Settings::kBackchannelCredits);
    const PrivateData ours{settings_.remote_invalidation && device.can_invalidate,
                           settings_.inline_bytes, settings_.inline_bytes};
    rules_ = {device, std::min(ours.send_bytes, theirs.receive_bytes), sends_->max_copied_bytes(),
              ours.remote_invalidation && theirs.remote_invalidation};
    const auto private_data = ours.encode();
    co_return link_->accept(private_data);
  }

  io::Task<> wait_until_closed() {
    while (!is_closed()) {
      const uint64_t calls_before = calls_taken_;
      co_await cancellation().changed.wait(endpoint().settings().rdma_idle_timeout);
      if (calls_taken_ == calls_before && calls_taken_ == sends_->replies_posted()) {
        close("it has been silent for too long");
      }
    }
  }

  // Each connection brings receives of its own while memory is plentiful and the queue has room.
  io::Task<io::Result<void>> post_receives() {
    Memory& memory = endpoint().memory();
    const bool plentiful = memory.can_spare_for_queue(settings_.receive_set_bytes());
    const auto connections = static_cast<size_t>(receives_.use_count());
    const size_t wanted =
        std::min<size_t>(connections * settings_.receives(), receives_->capacity());
    if (receives_->depth() >= wanted || (receives_->depth() > 0 && !plentiful)) {
      co_return io::Result<void>();
    }
    const uint32_t count = plentiful ? settings_.receives()
                                     : std::min(settings_.receives(), Settings::kFrugalReceives);
    auto set =
        co_await memory.acquire_queue(size_t{count} * settings_.inline_bytes, cancellation());
    if (!set) co_return set.error();
    if (receives_->depth() < receives_->capacity() && !receives_->add(std::move(*set))) {
      co_return io::Error::fixed(EIO, "the device refused a receive");
    }
    co_return io::Result<void>();
  }

  void on_close() override {
    receives_->attach(nullptr);
    link_->disconnect();
  }

  void on_broken(std::string_view reason) override { close(reason); }
  void on_receives_drained() override { receives_drained_.notify(); }

  void on_completion(const ibv_wc& completion) override {
    if ((completion.wr_id & kReceiveIdFlag) == 0) return sends_->on_completion(completion);
    if (completion.status == IBV_WC_LOC_LEN_ERR) {
      close_for_violation("it sent a message larger than the inline size");
    } else if (completion.status != IBV_WC_SUCCESS) {
      close(ibv_wc_status_str(completion.status));
    }
    if (is_closed() || endpoint().is_draining()) return receives_->repost(completion.wr_id);
    Recycled<RdmaCall> call;
    call->begin(shared_from_this());
    receives_->take(completion.wr_id, completion.byte_len, call->received);
    answer(std::move(call));
  }

  io::Detached answer(Recycled<RdmaCall> call) {
    Verdict verdict = decode_header(call->received.bytes(), call->transport);
    if (verdict != Verdict::kValid) counters_.rdma.protocol_errors.add();
    if (verdict == Verdict::kDiscard) co_return;

    // Linux gives a call's credit back when its caller is killed, so it may run over a little.
    if (++calls_taken_ - sends_->replies_posted() > 2 * credits_ + Settings::kBackchannelCredits) {
      close_for_violation("it sent more calls than it has credits");
      co_return;
    }
    const Endpoint::CallInFlight in_flight(endpoint());

    if (verdict == Verdict::kValid) {
      const bool fetched = co_await fetch(*call);
      if (!fetched) co_return;
      verdict = check_xid(*call);
    }
    if (verdict == Verdict::kValid) {
      describe_room(*call, rules_);
      const bool has_reply = co_await endpoint().serve(*call);
      if (!has_reply) {
        --calls_taken_;
        co_return;
      }
    }

    // The receive must be posted again before the reply lets the client use it.
    call->release_arguments();
    call->received.release();
    if (verdict != Verdict::kValid) {
      plan_error(*call, verdict, grant());
    } else if (!plan_reply(*call, rules_, grant(), counters_)) {
      counters_.rdma.protocol_errors.add();
      plan_error(*call, Verdict::kBadChunks, grant());
    }
    auto sent = sends_->run(call->transfer);
    co_await sent;
  }

  // Completes call.message with its read chunks. False if the connection closed.
  io::Task<bool> fetch(RdmaCall& call) {
    const TransportHeader& header = call.transport;
    counters_.rdma.received_bytes.add(header.inline_message.size() + header.read_bytes());
    if (!header.call_chunk && header.read_chunks.empty()) {
      call.message = {header.inline_message};
      constexpr size_t kMoreThanArguments = 512;
      if (call.received.is_copy() && header.inline_message.size() > kMoreThanArguments) {
        counters_.rdma.copied_payload_bytes.add(header.inline_message.size());
      }
      co_return true;
    }

    const MemoryKind kind =
        rules_.device.reads_need_remote_write ? MemoryKind::kRemoteWritable : MemoryKind::kData;
    const bool reserved = co_await call.reserve_arguments(header.read_bytes(), kind);
    if (!reserved) {
      close("there is no memory for its call");
      co_return false;
    }
    counters_.read_chunks.add(header.read_chunks.size() + (header.call_chunk ? 1 : 0));
    plan_reads(call, rules_);
    auto read = sends_->run(call.transfer);
    const bool succeeded = co_await read;
    co_return succeeded;
  }

  Verdict check_xid(const RdmaCall& call) {
    const Bytes xdr = call.message.xdr;
    if (direction_of(xdr) && load_u32(xdr.data()) == call.transport.xid) return Verdict::kValid;
    counters_.rdma.protocol_errors.add();
    return Verdict::kBadChunks;
  }

  // A client whose calls wait for memory gains nothing by sending more.
  uint32_t grant() const { return account().is_waiting() ? (credits_ + 3) / 4 : credits_; }

  io::Detached send_callback(Bytes message) {
    const auto self = shared_from_this();
    const TransportHeader header{.xid = load_u32(message.data())};
    XdrWriter whole;
    encode_header(whole, header, Settings::kBackchannelCredits, Placement::kInline);
    whole.fixed(message);
    Transfer transfer;
    transfer.add_send(false, std::nullopt);
    transfer.extend_send({whole.xdr()});
    ++unsent_callbacks_;
    auto sent = sends_->run(transfer);
    co_await sent;
    --unsent_callbacks_;
  }

  const Settings settings_;
  Counters& counters_;
  std::shared_ptr<ReceiveQueue> receives_;
  std::unique_ptr<Link> link_;
  std::optional<SendQueue> sends_;
  io::Wakeup receives_drained_;
  SendRules rules_;
  uint32_t credits_ = 0;
  uint64_t calls_taken_ = 0;  // Less those that ended with no reply.
  size_t unsent_callbacks_ = 0;
};

}  // namespace

void note_refusal(Endpoint& endpoint, const io::Address& peer, std::string_view reason) {
  endpoint.counters().rdma.refused.add();
  io::log(io::LogLevel::kWarning, "refused an RDMA connection from {}: {}", peer.host_text(),
          reason);
}

void serve_link(Endpoint& endpoint, const Settings& settings, std::unique_ptr<Link> link,
                SharedReceives& shared) {
  const io::Address& peer = link->request().peer;
  if (!endpoint.has_room_for(peer, Transport::kRdma)) {
    return note_refusal(endpoint, peer, "too many are open; raise max_connections or max_size");
  }
  auto receives = receive_queue_for(*link, settings, shared);
  const auto connection =
      std::make_shared<RdmaConnection>(endpoint, settings, std::move(link), std::move(receives));
  connection->run();
}

}  // namespace rpc::rdma
