#include "tests/bench/isolation/clients/connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>

namespace isolation {
namespace {

constexpr uint32_t kLastFragment = 0x80000000;
constexpr uint32_t kUser = 1000;
constexpr size_t kReplyHeaderBytes = 24;

std::string words(std::initializer_list<uint32_t> values) {
  std::string bytes;
  for (const uint32_t value : values) {
    const uint32_t wire = htonl(value);
    bytes.append(reinterpret_cast<const char*>(&wire), sizeof wire);
  }
  return bytes;
}

std::string opaque(const std::string& bytes) {
  return words({static_cast<uint32_t>(bytes.size())}) + bytes + std::string(-bytes.size() % 4, 0);
}

uint32_t word_at(const std::string& bytes, size_t offset) {
  uint32_t wire = 0;
  require(offset + sizeof wire <= bytes.size(), "decoding a reply");
  std::memcpy(&wire, &bytes[offset], sizeof wire);
  return ntohl(wire);
}

sockaddr_in loopback(uint8_t host, uint16_t port) {
  return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK - 1 + host)}};
}

}  // namespace

void require(bool done, const std::string& what) {
  if (done) return;
  std::fprintf(stderr, "isolation-clients: %s failed\n", what.c_str());
  std::_Exit(1);
}

Call get_attributes(const std::string& file) { return {1, opaque(file)}; }

Call look_up(const std::string& directory, const std::string& name) {
  return {3, opaque(directory) + opaque(name)};
}

Call read(const std::string& file, uint32_t bytes) {
  return {6, opaque(file) + words({0, 0, bytes})};
}

Call write(const std::string& file, uint32_t bytes) {
  return {7, opaque(file) + words({0, 0, bytes, 0}) + opaque(std::string(bytes, 'x'))};
}

Call create(const std::string& directory, const std::string& name) {
  return {8, opaque(directory) + opaque(name) + words({0, 0, 0, 0, 0, 0, 0})};
}

Call list(const std::string& directory, uint32_t page_bytes) {
  return {17, opaque(directory) + words({0, 0, 0, 0, page_bytes, page_bytes})};
}

Connection::Connection(uint8_t host, uint16_t port) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
  thread_local std::mt19937 random{std::random_device()()};
  xid_ = static_cast<uint32_t>(random());
  const int on = 1;
  const timeval patience{.tv_sec = 8};
  const linger reset_at_close{1, 0};  // So that a flood does not run out of ports.
  const int fd = socket_.get();
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof on);
  setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset_at_close, sizeof reset_at_close);
  const sockaddr_in from = loopback(host, 0);
  const sockaddr_in to = loopback(1, port);
  require(bind(fd, reinterpret_cast<const sockaddr*>(&from), sizeof from) == 0 &&
              connect(fd, reinterpret_cast<const sockaddr*>(&to), sizeof to) == 0,
          "connecting");
}

bool Connection::send(const Call& call) {
  const std::string header =
      words({++xid_, 0, 2, call.program, 3, call.procedure, 1, 20, 0, 0, kUser, kUser, 0, 0, 0});
  const auto size = static_cast<uint32_t>(header.size() + call.arguments.size());
  const std::string record = words({kLastFragment | size}) + header + call.arguments;
  return ::send(socket_.get(), record.data(), record.size(), MSG_NOSIGNAL) == std::ssize(record);
}

bool Connection::receive_into(std::string& bytes) {
  return recv(socket_.get(), bytes.data(), bytes.size(), MSG_WAITALL) == std::ssize(bytes);
}

std::optional<std::string> Connection::receive() {
  std::string bytes(sizeof(uint32_t), 0);
  if (!receive_into(bytes)) return std::nullopt;
  bytes.resize(word_at(bytes, 0) & ~kLastFragment);
  if (!receive_into(bytes) || word_at(bytes, kReplyHeaderBytes) != 0) return std::nullopt;
  return bytes.substr(kReplyHeaderBytes + sizeof(uint32_t));
}

std::string Connection::handle_from(const Call& call) {
  require(send(call), "sending");
  const auto results = receive();
  require(results.has_value(), "getting a handle");
  return results->substr(sizeof(uint32_t), word_at(*results, 0));
}

std::string mount(uint8_t host, const std::string& name) {
  return Connection(host, kMountPort).handle_from({1, opaque(name), 100005});
}

}  // namespace isolation
