#include "rpc/tcp/connection.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "io/log.h"
#include "rpc/dispatch/recycled.h"
#include "rpc/tcp/records.h"

namespace rpc::tcp {
namespace {

// Larger records go into the pool.
constexpr size_t kSmallRecordBytes = 2048;
constexpr size_t kMaxUnsentCallbacks = 32;
constexpr size_t kMaxUnansweredCallbacks = 16;
// A host that is in no client list may stay only long enough to ask for a mount and be refused.
constexpr auto kStrangerLifetime = std::chrono::seconds(10);
constexpr size_t kMaxStrangerConnections = 16;
constexpr int kDeliveryChecks = 50;
constexpr auto kDeliveryCheckInterval = std::chrono::milliseconds(20);

struct TcpCall : Call {
  std::array<std::byte, kSmallRecordBytes> small_record;
};

class TcpConnection final : public Connection {
 public:
  TcpConnection(Endpoint& endpoint, io::Fd fd, const io::Address& peer, const io::Address& local,
                bool admitted)
      : Connection(endpoint, Transport::kTcp, peer, local),
        admitted_(admitted),
        counters_(endpoint.counters().tcp),
        socket_(std::move(fd)),
        reader_(socket_, admitted ? kMaxMessageBytes : kSmallRecordBytes,
                endpoint.settings().stall_timeout),
        writer_(socket_, endpoint.settings().stall_timeout),
        hang_up_(endpoint.hang_ups(), socket_.fd(), [this] { close("its client hung up"); }),
        lifetime_([this] { close("its host is in no client list"); }) {
    if (admitted) return;
    lifetime_.start(kStrangerLifetime);
    endpoint.on_stranger_came();
  }

  ~TcpConnection() override {
    if (!admitted_) endpoint().on_stranger_left();
  }

  io::Detached read_calls() {
    const auto self = shared_from_this();
    while (!is_closed()) {
      if (calls_ >= endpoint().settings().max_calls_in_flight || endpoint().is_draining()) {
        if (!endpoint().is_draining()) hang_up_.start();
        co_await call_ended_.wait();
        continue;
      }
      auto received = co_await reader_.next_record();
      if (received) {
        HeapCharge charge = heap().try_charge(Call::kFirstChargeBytes);
        if (!charge) {
          hang_up_.start();
          charge = co_await heap().charge(Call::kFirstChargeBytes, cancellation());
          if (!charge) break;
        }
        Recycled<TcpCall> call;
        call->begin(self);
        call->hold(std::move(charge));
        received = co_await receive(*call);
        if (received && !is_closed() && !endpoint().is_draining()) answer(std::move(call));
      }
      if (!received) fail(received.error(), "it sent only part of a record");
    }
  }

  io::SysResult<void> send_call(Bytes message) override {
    if (is_closed()) return io::Errno{ENOTCONN};
    if (message.size() > kMaxMessageBytes) return io::Errno{EMSGSIZE};
    if (unsent_callbacks_ == kMaxUnsentCallbacks) return io::Errno{ENOBUFS};
    send_callback({message.begin(), message.end()});
    return {};
  }

  size_t max_unanswered_callbacks() const override { return kMaxUnansweredCallbacks; }

  bool is_stranger() const override { return !admitted_; }

 private:
  HeapAccount& heap() {
    return admitted_ ? account().running_heap() : endpoint().memory().strangers_heap();
  }

  void on_close() override {
    lifetime_.stop();
    call_ended_.notify_all();
    shut_down_socket();
  }

  // Closing with calls unread resets the connection, and drops what the kernel has yet to deliver.
  // A server that stops has no reply cache to answer the repeats from, so it waits for that.
  io::Detached shut_down_socket() {
    const auto self = shared_from_this();
    for (int i = 0; i < kDeliveryChecks && endpoint().is_draining() && has_undelivered(); ++i) {
      co_await io::sleep_for(kDeliveryCheckInterval);
    }
    socket_.shut_down();
  }

  bool has_undelivered() const {
    int bytes = 0;
    return ioctl(socket_.fd(), SIOCOUTQ, &bytes) == 0 && bytes > 0;
  }

  void fail(io::Errno error, std::string_view if_stalled) {
    if (error.code == ETIMEDOUT) {
      close_as_stalled(if_stalled);
    } else if (error.code == EMSGSIZE) {
      close_for_violation("it sent a record that is too large, or in too many fragments");
    } else {
      close(io::describe_errno(error.code));
    }
  }

  io::Task<io::SysResult<void>> receive(TcpCall& call) {
    std::span<std::byte> record = call.small_record;
    size_t filled = 0;
    if (!reader_.in_last_fragment() || reader_.fragment_left() <= record.size()) {
      const auto got = co_await reader_.read(record);
      if (!got) co_return got.error();
      filled = *got;
    }
    if (!reader_.at_record_end()) {
      // The size of a record in fragments is unknown. One byte to spare lets the reader go on to
      // an empty last fragment.
      const size_t bytes =
          reader_.in_last_fragment() ? filled + reader_.fragment_left() : kMaxMessageBytes + 1;
      if (!call.try_reserve_arguments(bytes, MemoryKind::kData)) {
        hang_up_.start();
        const bool reserved = co_await call.reserve_arguments(bytes, MemoryKind::kData);
        if (!reserved) co_return io::Errno{ENOMEM};
      }
      record = call.argument_memory().bytes();
      std::copy_n(call.small_record.begin(), filled, record.begin());
      counters_.copied_payload_bytes.add(std::min(bytes, filled + reader_.buffered()));
      const auto got = co_await reader_.read(record.subspan(filled));
      if (!got) co_return got.error();
      filled += *got;
    }
    call.message = {record.first(filled)};
    counters_.received_bytes.add(filled);
    co_return io::SysResult<void>();
  }

  io::Detached answer(Recycled<TcpCall> call) {
    const Endpoint::CallInFlight in_flight(endpoint());
    ++calls_;
    const bool has_reply = co_await endpoint().serve(*call);
    call->release_arguments();
    if (has_reply) co_await send(call->reply.message());
    --calls_;
    call_ended_.notify_all();
  }

  io::Detached send_callback(std::vector<std::byte> bytes) {
    const auto self = shared_from_this();
    const Message message{bytes};
    ++unsent_callbacks_;
    co_await send(message);
    --unsent_callbacks_;
  }

  io::Task<> send(Message message) {
    const auto sent = co_await writer_.send(message);
    if (sent) {
      counters_.sent_bytes.add(message.whole_size());
    } else {
      fail(sent.error(), "it does not read its replies");
    }
  }

  const bool admitted_;
  TransportCounters& counters_;
  io::Socket socket_;
  RecordReader reader_;
  RecordWriter writer_;
  io::HangUps::Watcher hang_up_;  // From the first time that the socket is left unread.
  io::Timer lifetime_;
  io::Condition call_ended_;
  size_t calls_ = 0;
  size_t unsent_callbacks_ = 0;
};

}  // namespace

void serve_connection(Endpoint& endpoint, io::Fd fd, const io::Address& peer) {
  const io::Address local = io::local_address(fd.get());
  const bool admitted = endpoint.admits(peer, local);
  const bool crowding =
      !admitted && (!endpoint.has_room_for_stranger() ||
                    endpoint.memory().account_of(peer)->connections() >= kMaxStrangerConnections);
  if (!endpoint.has_room_for(peer, Transport::kTcp) || crowding) {
    endpoint.counters().tcp.refused.add();
    io::log(io::LogLevel::kWarning,
            "refused a TCP connection from {}: too many are open; see max_connections, and "
            "LimitNOFILE or ulimit -n",
            peer.text());
    return;
  }
  endpoint.counters().tcp.accepted.add();
  std::make_shared<TcpConnection>(endpoint, std::move(fd), peer, local, admitted)->read_calls();
}

}  // namespace rpc::tcp
