// A one-worker RPC server on loopback, and a client for it, both on the test's own loop.
#pragma once

#include <gtest/gtest.h>

#include "io/blocking_pool.h"
#include "rpc/tcp/listener.h"
#include "rpc/tcp/records.h"

namespace testing_rpc {

inline constexpr auto kPatience = std::chrono::seconds(60);

// Unwraps a result that a test cannot go on without.
template <class T>
T must(io::Result<T>&& result) {
  if (!result) throw std::runtime_error(result.error().message());
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

// A copy in the pool, charged to nobody.
inline rdmapool::Slice pooled(rdmapool::Pool& pool, rpc::Bytes data) {
  const rdmapool::Slice slice(must(pool.allocate(std::max<size_t>(data.size(), 1))));
  std::copy(data.begin(), data.end(), slice.data());
  return rpc::part_of(slice, 0, data.size());
}

// Declare programs before the server, or call stop() before they are destroyed.
class TestServer {
 public:
  explicit TestServer(const rdmapool::PoolSettings& pool_settings = small_pool(64),
                      rpc::EndpointSettings settings = {})
      : pool(must(rdmapool::Pool::create(pool_settings))),
        memory(must(rpc::Memory::create(*pool))),
        endpoint(*memory, reply_cache, std::move(settings)),
        listener(must(rpc::tcp::Listener::open(*io::Address::parse("127.0.0.1"), {&endpoint}))),
        address(listener->address()) {}
  ~TestServer() { stop(); }

  static rdmapool::PoolSettings small_pool(size_t mebibytes = 64) {
    rdmapool::PoolSettings settings;
    settings.max_size = mebibytes << 20;
    return settings;
  }

  void stop() {
    listener.reset();
    loop->block_on(endpoint.shut_down(io::Duration::zero()));
  }

  template <class T>
  T run(io::Task<T> task) {
    return loop->block_on(std::move(task));
  }

  // False if `condition` stays false for kPatience.
  [[nodiscard]] bool run_until(const std::function<bool()>& condition) {
    const auto deadline = io::Clock::now() + kPatience;
    while (!condition()) {
      if (io::Clock::now() > deadline) return false;
      run(io::sleep_for(std::chrono::microseconds(1)));
    }
    return true;
  }

  io::BlockingPool blocking;
  std::unique_ptr<io::Loop> loop = must(io::Loop::create(blocking));
  std::unique_ptr<rdmapool::Pool> pool;
  std::unique_ptr<rpc::Memory> memory;
  rpc::ReplyCache reply_cache;
  rpc::Endpoint endpoint;
  std::unique_ptr<rpc::tcp::Listener> listener;
  io::Address address;
};

// Each method runs the loop until it is done.
class TestClient {
 public:
  // `source` is a loopback address to come from, to be another client.
  explicit TestClient(const io::Address& server, std::string_view source = "127.0.0.1")
      : socket(must(io::tcp_socket(server.family()))) {
    const io::Address from = *io::Address::parse(source);
    EXPECT_EQ(bind(socket.fd(), from.raw(), from.raw_size()), 0);
    EXPECT_TRUE(loop_.block_on(socket.connect(server, kPatience)));
  }

  bool send(const rpc::Message& message) { return loop_.block_on(writer_.send(message)).ok(); }

  // None if the server closed the connection.
  std::optional<std::vector<std::byte>> receive() {
    if (const auto begun = loop_.block_on(reader_.next_record(kPatience)); !begun) {
      EXPECT_NE(begun.error().code, ETIMEDOUT) << "the server neither answered nor hung up";
      return std::nullopt;
    }
    std::vector<std::byte> record(reader_.fragment_left());
    if (!loop_.block_on(reader_.read(record))) return std::nullopt;
    return record;
  }

  std::optional<std::vector<std::byte>> exchange(const rpc::XdrWriter& call) {
    return send(call.message()) ? receive() : std::nullopt;
  }

  io::Socket socket;

 private:
  io::Loop& loop_ = io::Loop::current();
  rpc::tcp::RecordReader reader_{socket, rpc::kMaxMessageBytes, kPatience};
  rpc::tcp::RecordWriter writer_{socket, kPatience};
};

}  // namespace testing_rpc
