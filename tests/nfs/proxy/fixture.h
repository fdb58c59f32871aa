// A proxy between a scripted upstream on loopback and clients, all on the test's own loop.
#pragma once

#include <linux/filter.h>
#include <sys/socket.h>

#include <deque>

#include "nfs/proxy/proxy.h"
#include "rpc/rdma/settings.h"
#include "tests/nfs/proxy/messages.h"
#include "tests/rpc/test_server.h"

namespace testing_upstream {

using testing_rpc::kPatience;
using testing_rpc::must;

// The upstream's end of one connection. Each method runs the loop until it is done.
class UpstreamEnd {
 public:
  UpstreamEnd(io::Fd fd, const io::Address& from) : peer(from), socket(std::move(fd)) {}

  // None if the proxy closed the connection.
  std::optional<Wire> receive() {
    if (!loop_.block_on(reader.next_record(kPatience))) return std::nullopt;
    Wire record(reader.fragment_left());
    if (!loop_.block_on(reader.read(record))) return std::nullopt;
    return record;
  }
  bool is_closed_by_proxy() {
    const auto next = loop_.block_on(reader.next_record(kPatience));
    return !next && next.error().code == ECONNRESET;
  }

  void send(const Wire& record) { EXPECT_TRUE(loop_.block_on(writer.send({record}))); }

  // Ends with an empty fragment if `fragment_bytes` divides the size.
  void send_in_fragments(const Wire& record, size_t fragment_bytes) {
    Wire stream;
    for (size_t done = 0; done <= record.size(); done += fragment_bytes) {
      const size_t bytes = std::min(fragment_bytes, record.size() - done);
      stream.resize(stream.size() + 4);
      rpc::store_u32(&stream[stream.size() - 4],
                     static_cast<uint32_t>(bytes) | (bytes < fragment_bytes ? 0x80000000 : 0));
      stream.insert(stream.end(), record.data() + done, record.data() + done + bytes);
    }
    send_raw(stream);
  }

  void send_raw(rpc::Bytes stream) {
    while (!stream.empty()) {
      ASSERT_TRUE(loop_.block_on(socket.writable(kPatience)));
      const ssize_t sent = ::send(socket.fd(), stream.data(), stream.size(), MSG_NOSIGNAL);
      ASSERT_GT(sent, 0);
      stream = stream.subspan(static_cast<size_t>(sent));
    }
  }

  const io::Address peer;
  io::Socket socket;
  rpc::tcp::RecordReader reader{socket, 2 * rpc::kMaxMessageBytes, kPatience};
  rpc::tcp::RecordWriter writer{socket, kPatience};

 private:
  io::Loop& loop_ = io::Loop::current();
};

// Has its port from the start, and refuses connections until listen().
class MockUpstream {
 public:
  MockUpstream() : socket_(must(io::tcp_socket(AF_INET))) {
    const io::Address any_port = *io::Address::parse("127.0.0.1");
    EXPECT_EQ(bind(socket_.fd(), any_port.raw(), any_port.raw_size()), 0);
  }

  uint16_t port() const { return io::local_address(socket_.fd()).port(); }
  void listen() { EXPECT_EQ(::listen(socket_.fd(), SOMAXCONN), 0); }

  // As a load balancer does that remembers an earlier connection.
  void ignore_source_port(uint16_t source_port) {
    std::array<sock_filter, 4> steps{{BPF_STMT(BPF_LD | BPF_H | BPF_ABS, 0),
                                      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, source_port, 0, 1),
                                      BPF_STMT(BPF_RET | BPF_K, 0),
                                      BPF_STMT(BPF_RET | BPF_K, UINT32_MAX)}};
    const sock_fprog filter{steps.size(), steps.data()};
    EXPECT_EQ(setsockopt(socket_.fd(), SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter), 0);
  }

  std::unique_ptr<UpstreamEnd> accept() {
    if (!io::Loop::current().block_on(socket_.readable(kPatience))) {
      throw std::runtime_error("the proxy did not connect");
    }
    sockaddr_storage from{};
    socklen_t size = sizeof from;
    auto* const address = reinterpret_cast<sockaddr*>(&from);
    io::Fd fd(accept4(socket_.fd(), address, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
    return std::make_unique<UpstreamEnd>(std::move(fd), io::Address(address));
  }

 private:
  io::Socket socket_;
};

struct ReadChunk {
  size_t position;
  rpc::Bytes data;
};

// A call as the RDMA transport would hand it over, and what became of it.
struct ChunkedCall {
  Wire stream;
  rpc::BulkList read_chunks;
  rpc::Call call;
  std::optional<bool> answered;

  Wire reply() const { return call.reply.message().flatten(); }
  std::span<const rpc::Bulk> items() const { return call.reply.message().bulk; }
  bool fills_a_write_chunk() const {
    return std::any_of(items().begin(), items().end(), [](const rpc::Bulk& item) {
      return item.may_use_chunk == rpc::MayUseChunk::kYes;
    });
  }
};

// Stands in for an RDMA connection, so that a test sees which parts of a reply are bulk items.
class ChunkedClient final : public rpc::Connection {
 public:
  static constexpr size_t kInlineBytes = 4096;

  explicit ChunkedClient(rpc::Endpoint& endpoint)
      : Connection(endpoint, rpc::Transport::kRdma, *io::Address::parse("127.0.0.1", 40000),
                   *io::Address::parse("127.0.0.1", 20049)) {}

  io::Detached serve(ChunkedCall& chunked) {
    const auto self = shared_from_this();
    chunked.answered.reset();
    chunked.call.begin(self);
    chunked.call.message = {chunked.stream, chunked.read_chunks.items()};
    const bool answered = co_await endpoint().serve(chunked.call);
    chunked.answered = answered;
  }

  io::SysResult<void> send_call(rpc::Bytes message) override {
    if (message.size() > kInlineBytes) return io::Errno{EMSGSIZE};
    callbacks.emplace_back(message.begin(), message.end());
    return {};
  }

  size_t max_unanswered_callbacks() const override {
    return rpc::rdma::Settings::kBackchannelCredits;
  }

  std::vector<Wire> callbacks;

 private:
  void on_close() override {}
};

class ProxyTest : public testing::Test {
 protected:
  explicit ProxyTest(size_t pool_mebibytes = 64)
      : server(testing_rpc::TestServer::small_pool(pool_mebibytes)) {
    settings.addresses = {{"127.0.0.1", upstream.port()}};
    settings.portmap_port = upstream.port();
    settings.reserved_port = false;
    settings.policy.identities.squash = nfs::access::Squash::kNone;
    settings.timeouts.longest_retry_pause = std::chrono::milliseconds(5);
  }

  void TearDown() override {
    if (chunked_client) chunked_client->close("the test is over");
    chunked_client.reset();
    for (ChunkedCall& chunked : chunked_calls_) {
      await(chunked);
      chunked.call.reset();
    }
    server.stop();
    EXPECT_EQ(server.memory->stats().leased_bytes, 0U);
    if (!proxy) return;
    EXPECT_EQ(stats().connections, 0U);
    EXPECT_EQ(stats().calls_in_flight, 0U);
  }

  void start_proxy() {
    proxy = must(nfs::proxy::Proxy::create(settings, *server.memory));
    programs_ = proxy->make_programs();
    server.endpoint.add_service(*programs_);
    chunked_client = std::make_shared<ChunkedClient>(server.endpoint);
  }
  void start() {
    upstream.listen();
    start_proxy();
  }

  ChunkedCall& submit(Wire stream, std::vector<size_t> write_chunk_bytes = {},
                      const std::vector<ReadChunk>& read_chunks = {},
                      size_t stream_bytes = ChunkedClient::kInlineBytes) {
    ChunkedCall& chunked = chunked_calls_.emplace_back();
    chunked.stream = std::move(stream);
    for (const ReadChunk& chunk : read_chunks) {
      chunked.read_chunks.add(chunk.position, rpc::MayUseChunk::kYes);
      chunked.read_chunks.extend(testing_rpc::pooled(*server.pool, chunk.data));
    }
    chunked.call.room = {std::move(write_chunk_bytes), stream_bytes};
    chunked_client->serve(chunked);
    return chunked;
  }

  // Whether it was answered.
  bool await(const ChunkedCall& chunked) {
    EXPECT_TRUE(server.run_until([&] { return chunked.answered.has_value(); }));
    return chunked.answered.value_or(false);
  }

  // The upstream's end of the first connection.
  UpstreamEnd& link() {
    if (!first_link) first_link = upstream.accept();
    return *first_link;
  }

  // Has the upstream take `chunked` and answer it with `reply`, which must arrive unchanged.
  void relay(ChunkedCall& chunked, const Wire& reply) {
    ASSERT_TRUE(link().receive());
    link().send(reply);
    ASSERT_TRUE(await(chunked));
    EXPECT_TRUE(chunked.reply() == reply);
  }

  nfs::proxy::Stats stats() const { return proxy->stats(); }
  [[nodiscard]] bool count_reaches(uint64_t nfs::proxy::Stats::* counter, uint64_t value) {
    return server.run_until([&] { return stats().*counter >= value; });
  }

  testing_rpc::TestServer server;
  MockUpstream upstream;
  nfs::proxy::Settings settings;
  std::unique_ptr<nfs::proxy::Proxy> proxy;
  std::shared_ptr<ChunkedClient> chunked_client;
  std::unique_ptr<UpstreamEnd> first_link;

 private:
  std::unique_ptr<rpc::ProgramSet> programs_;
  std::deque<ChunkedCall> chunked_calls_;
};

}  // namespace testing_upstream
