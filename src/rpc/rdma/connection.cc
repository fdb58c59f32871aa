#include "rpc/rdma/connection.h"

#include <algorithm>

#include "io/log.h"
#include "rpc/audit/trail.h"
#include "rpc/dispatch/recycled.h"
#include "rpc/rdma/chunks.h"
#include "rpc/rdma/credit_grant.h"
#include "rpc/rdma/fetch_window.h"
#include "rpc/rdma/terms.h"

namespace rpc::rdma {
namespace {

constexpr size_t kMaxUnsentCallbacks = 32;
// With this many calls in flight, a connection brings receives to a shared queue.
constexpr uint64_t kCallsOfBusyConnection = 3;
// A segment's place in the call's header and the reply's, and its work requests.
constexpr size_t kHeapBytesPerSegment = 384;

// Releases a link that no loop has watched, and then frees itself.
class Rejection final : public io::Job {
 public:
  static void start(std::unique_ptr<Link> link, io::BlockingPool& device_threads) {
    device_threads.submit(*new Rejection(std::move(link)));
  }

  void run() override { delete this; }

 private:
  explicit Rejection(std::unique_ptr<Link> link) : link_(std::move(link)) {}

  std::unique_ptr<Link> link_;
};

class RdmaConnection final : public Connection, private LinkEvents {
 public:
  RdmaConnection(Endpoint& endpoint, const Settings& settings, std::unique_ptr<Link> link,
                 std::shared_ptr<SharedQueues> shared, io::BlockingPool& device_threads)
      : Connection(endpoint, Transport::kRdma, link->request().peer, link->request().local),
        settings_(settings),
        counters_(endpoint.counters()),
        device_threads_(device_threads),
        shared_(std::move(shared)),
        receives_(*link, settings_, endpoint.memory(), shared_->receives),
        link_(std::move(link)) {}

  io::Detached run() {
    const auto self = shared_from_this();
    const auto accepted = co_await accept();
    if (accepted) {
      counters_.rdma.accepted.add();
      link_->watch(*this);
      completions_.deliver();
      co_await wait_until_closed();
      co_await disconnect();
    } else {
      note_refusal(endpoint(), peer(), accepted.error().message());
      close("it was refused");
      completions_.deliver();
      completions_.pause();
    }
    auto release = [this] { link_->release(); };
    co_await io::offload(device_threads_, release);
    completions_.leave();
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
    const ConnectRequest& request = link_->request();
    const uint32_t max_reads = reads_in_flight_for(request);
    if (max_reads == 0) co_return io::Error::fixed(EINVAL, "it does not allow RDMA Reads");
    auto ring =
        co_await endpoint().memory().acquire_queue(settings_.send_ring_bytes(), cancellation());
    if (!ring) co_return ring.error();
    const auto provided = co_await receives_.provide(cancellation());
    if (!provided) co_return provided;

    ReceiveTarget* const shared = receives_->shared_target();
    const QueueDepths wanted = queue_depths_for(settings_, request.device, shared != nullptr);
    const auto queue = completions_.join(*link_, settings_, wanted, shared, shared_->completions);
    if (!queue) co_return explain_queue_failure(queue.error(), settings_);
    auto open = [&] {
      return open_queues(*link_, wanted, shared, **queue, settings_, endpoint().memory().pool());
    };
    const auto opened = co_await io::offload(device_threads_, open);
    if (!opened) co_return opened.error();
    const QueueDepths depths = opened->depths;
    completions_.attach(opened->queue_pair);
    if (is_closed()) co_return io::Error::fixed(ECANCELED, "it closed before it was accepted");
    if (shared == nullptr) {
      receives_->attach(*link_, depths.receives);
      if (receives_->has_refused_receives()) {
        co_return io::Error::fixed(EIO, "the device refused a receive");
      }
    }
    // InfiniBand and RoCE hold further Reads back by themselves.
    sends_.emplace(*this, *link_, *receives_, depths,
                   request.device.is_iwarp ? max_reads : depths.sends, std::move(*ring));

    // The first grant is whole, as the kernel's server's is.
    grant_ = CreditGrant(affordable_credits());
    const PrivateData theirs = PrivateData::decode(request.private_data);
    const PrivateData ours{settings_.remote_invalidation && request.device.can_invalidate,
                           settings_.inline_bytes, settings_.inline_bytes};
    rules_ = {request.device, std::min(ours.send_bytes, theirs.receive_bytes),
              sends_->max_copied_bytes(), ours.remote_invalidation && theirs.remote_invalidation};
    const auto private_data = ours.encode();
    auto answer_request = [&] { return link_->accept(private_data, max_reads); };
    auto accepted = co_await io::offload(device_threads_, answer_request);
    co_return accepted;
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

  io::Task<> disconnect() {
    completions_.pause();
    auto tell_client = [this] { link_->disconnect(); };
    co_await io::offload(device_threads_, tell_client);
    if (receives_->shared_target() != nullptr) {
      // A receive that is still with this link would be lost to the others.
      co_await receives_drained_.wait(settings_.receive_drain_limit);
      completions_.drain();
    }
    link_->stop_watching();
  }

  io::Detached bring_receives() {
    const auto self = shared_from_this();
    co_await receives_.grow(cancellation());
  }

  void on_close() override { receives_->detach(); }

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
    HeaderCheck verdict = decode_header(call->received.bytes(), call->transport);
    if (verdict != HeaderCheck::kValid) counters_.rdma.protocol_errors.add();
    if (verdict == HeaderCheck::kDiscard) co_return;

    // Linux gives a call's credit back when its caller is killed, so it may run over a little.
    const uint64_t unanswered = ++calls_taken_ - sends_->replies_posted();
    if (unanswered > 2 * grant_.highest() + Settings::kBackchannelCredits) {
      close_for_violation("it sent more calls than it has credits");
      co_return;
    }
    if (unanswered >= kCallsOfBusyConnection && receives_.can_grow()) bring_receives();
    const Endpoint::CallInFlight in_flight(endpoint());

    const size_t transport_bytes = HeapBudget::kRdmaCallBytes + settings_.inline_bytes +
                                   call->transport.segments.size() * kHeapBytesPerSegment;
    HeapCharge charge =
        account().running_heap().try_charge(Call::kFirstChargeBytes + transport_bytes);
    if (!charge) charge = co_await wait_for_heap(transport_bytes);
    if (!charge) co_return;
    call->hold(std::move(charge));

    if (verdict == HeaderCheck::kValid) {
      const bool fetched = co_await fetch(*call);
      if (!fetched) co_return;
      verdict = check_xid(*call);
    }
    if (verdict == HeaderCheck::kValid) {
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
    const uint32_t credits = grant();
    if (verdict != HeaderCheck::kValid) {
      plan_error(*call, verdict, credits);
    } else if (!plan_reply(*call, rules_, credits, counters_)) {
      counters_.rdma.protocol_errors.add();
      plan_error(*call, HeaderCheck::kBadChunks, credits);
    }
    auto sent = sends_->run(call->transfer);
    co_await sent;
  }

  // The call has arrived, so it holds memory while it waits. Empty if the connection closed.
  io::Task<HeapCharge> wait_for_heap(size_t transport_bytes) {
    const HeapCharge meanwhile =
        account().waiting_heap().try_charge(HeapBudget::kCallBytes + transport_bytes);
    if (!meanwhile) {
      close_as_stalled("too many of its calls wait for memory");
      co_return HeapCharge();
    }
    const size_t bytes = Call::kFirstChargeBytes + transport_bytes;
    HeapCharge charge = co_await account().running_heap().charge(bytes, cancellation());
    co_return std::move(charge);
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

    FetchWindow::Place place(fetches_, header.read_bytes());
    if (!place.is_admitted()) co_await place.wait();
    if (is_closed()) co_return false;
    // iWARP names the target of a Read to the client, which then writes to it.
    const MemoryKind kind =
        rules_.device.is_iwarp ? MemoryKind::kRemoteWritable : MemoryKind::kData;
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

  HeaderCheck check_xid(const RdmaCall& call) {
    const Bytes xdr = call.message.xdr;
    if (direction_of(xdr) && load_u32(xdr.data()) == call.transport.xid) return HeaderCheck::kValid;
    counters_.rdma.protocol_errors.add();
    return HeaderCheck::kBadChunks;
  }

  uint32_t affordable_credits() const {
    return std::min(settings_.credits, receives_->depth() - Settings::kBackchannelCredits);
  }

  // A client whose calls wait for memory gains nothing by sending more.
  uint32_t grant() {
    const uint32_t credits = affordable_credits();
    return grant_.toward(account().is_waiting() ? (credits + 3) / 4 : credits);
  }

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
  io::BlockingPool& device_threads_;
  const std::shared_ptr<SharedQueues> shared_;
  ReceiveShare receives_;
  CompletionShare completions_{*this};
  std::unique_ptr<Link> link_;
  std::optional<SendQueue> sends_;
  io::Wakeup receives_drained_;
  SendRules rules_;
  CreditGrant grant_;
  FetchWindow fetches_;
  uint64_t calls_taken_ = 0;  // Less those that ended with no reply.
  size_t unsent_callbacks_ = 0;
};

}  // namespace

void note_refusal(Endpoint& endpoint, const io::Address& peer, std::string_view reason) {
  endpoint.counters().rdma.refused.add();
  io::log(io::LogLevel::kWarning, "refused an RDMA connection from {}: {}", peer.host_text(),
          reason);
  audit::record_refusal(peer, "connect", reason);
}

void serve_link(Endpoint& endpoint, const Settings& settings, std::unique_ptr<Link> link,
                std::shared_ptr<SharedQueues> shared, io::BlockingPool& device_threads) {
  const io::Address& peer = link->request().peer;
  if (!endpoint.has_room_for(peer, Transport::kRdma)) {
    note_refusal(endpoint, peer,
                 "too many are open; raise max_connections, max_size or LimitNOFILE");
    return Rejection::start(std::move(link), device_threads);
  }
  const auto connection = std::make_shared<RdmaConnection>(endpoint, settings, std::move(link),
                                                           std::move(shared), device_threads);
  connection->run();
}

}  // namespace rpc::rdma
