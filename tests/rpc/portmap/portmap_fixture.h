// Portmappers on free loopback ports.
#pragma once

#include "rpc/portmap/responder.h"
#include "tests/rpc/test_server.h"

namespace testing_rpc {

inline io::Address address_at(std::string_view host, uint16_t port = 0) {
  return *io::Address::parse(host, port);
}

// Free on every address, for both TCP and UDP, when this returns.
inline uint16_t free_port() {
  const auto binds = [](const io::Fd& fd, const io::Address& address) {
    return bind(fd.get(), address.raw(), address.raw_size()) == 0;
  };
  while (true) {
    const io::Fd stream = must(io::tcp_socket(AF_INET));
    const io::Fd datagram(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (!binds(stream, address_at("0.0.0.0"))) throw std::runtime_error("no port is free");
    const io::Address address = io::local_address(stream.get());
    if (binds(datagram, address)) return address.port();
  }
}

inline rpc::portmap::Entry tcp_entry(uint32_t program, uint32_t version, uint16_t port) {
  return {program, version, "tcp", rpc::portmap::universal_address(address_at("0.0.0.0", port))};
}

inline rpc::portmap::Entry udp_entry(uint32_t program, uint32_t version, uint16_t port) {
  rpc::portmap::Entry entry = tcp_entry(program, version, port);
  entry.netid = "udp";
  return entry;
}

class TestPortmapper {
 public:
  explicit TestPortmapper(const io::Address& address, std::vector<rpc::portmap::Entry> entries = {})
      : responder_(std::move(entries)) {
    must(responder_.listen(address));
  }
  ~TestPortmapper() { io::Loop::current().block_on(responder_.stop()); }

 private:
  rpc::portmap::Responder responder_;
};

// It hears only what comes from the address that it calls.
class DatagramClient {
 public:
  explicit DatagramClient(const io::Address& server, std::string_view source = "127.0.0.1")
      : socket_(io::Fd(::socket(server.family(), SOCK_DGRAM | SOCK_NONBLOCK, 0))) {
    const io::Address from = address_at(source);
    EXPECT_EQ(bind(socket_.fd(), from.raw(), from.raw_size()), 0);
    EXPECT_EQ(connect(socket_.fd(), server.raw(), server.raw_size()), 0);
  }

  void send(rpc::Bytes message) {
    EXPECT_GT(::send(socket_.fd(), message.data(), message.size(), 0), 0);
  }

  std::vector<std::byte> exchange(rpc::Bytes message) {
    send(message);
    EXPECT_TRUE(io::Loop::current().block_on(socket_.readable(kPatience)));
    std::vector<std::byte> reply(64 << 10);
    reply.resize(std::max<ssize_t>(recv(socket_.fd(), reply.data(), reply.size(), 0), 0));
    return reply;
  }

 private:
  io::Socket socket_;
};

inline std::vector<std::byte> exchange_datagram(const io::Address& server, rpc::Bytes message) {
  return DatagramClient(server).exchange(message);
}

}  // namespace testing_rpc
