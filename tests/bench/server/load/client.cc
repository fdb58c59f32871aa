#include "tests/bench/server/load/client.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <utility>

namespace load {
namespace {

constexpr uint32_t kLastFragment = 1U << 31;
constexpr uint32_t kMaxLanes = 256;  // The low bits of an xid name its lane.
constexpr size_t kReadAheadBytes = 64 << 10;
constexpr int kSilenceLimitMilliseconds = 60000;

}  // namespace

void require(bool done, std::string_view what) {
  if (done) return;
  std::fprintf(stderr, "nfs-load: %s failed\n", std::string(what).c_str());
  std::exit(1);
}

// The xids are random, so that no reply cache takes a call for one of an earlier run.
Client::Client(uint16_t port, size_t connections, size_t lanes)
    : poller_(epoll_create1(0)),
      connections_(connections),
      lanes_(lanes),
      next_xid_(std::random_device()()) {
  require(lanes <= kMaxLanes, "having that many calls in flight");
  for (uint32_t index = 0; index < lanes; ++index) lanes_[index].index = index;
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  for (Connection& connection : connections_) {
    connection.socket = io::Fd(socket(AF_INET, SOCK_STREAM, 0));
    const int fd = connection.socket.get();
    const int on = 1;
    epoll_event event{EPOLLIN, {&connection}};
    require(connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
                setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
                epoll_ctl(poller_.get(), EPOLL_CTL_ADD, fd, &event) == 0,
            "connecting");
    connection.received.resize(kReadAheadBytes);
  }
}

rpc::XdrWriter& Client::begin(Lane& lane, uint32_t program, uint32_t version, uint32_t procedure) {
  call_.clear();
  // The record mark, the header, AUTH_SYS with no name or groups, and no verifier.
  for (const uint32_t word : {0U, next_xid_++ * kMaxLanes + lane.index, 0U, 2U, program, version,
                              procedure, 1U, 20U, 0U, 0U, 0U, 0U, 0U, 0U, 0U}) {
    call_.u32(word);
  }
  return call_;
}

void Client::send(Lane& lane) {
  call_.overwrite_u32(0, kLastFragment | static_cast<uint32_t>(call_.size() - 4));
  Connection& connection = connections_[sent_++ % connections_.size()];
  if (connection.unsent.empty()) with_unsent_.push_back(&connection);
  connection.unsent += rpc::as_text(call_.xdr());
  ++in_flight_;
  ++lane.calls;
  lane.sent_at = Clock::now();
}

void Client::call(const std::function<void(rpc::XdrReader&)>& on_reply) {
  lanes_.front().on_reply = on_reply;
  send(lanes_.front());
  run_until_idle();
}

void Client::run_until_idle() {
  std::array<epoll_event, kMaxLanes> events;
  while (in_flight_ > 0) {
    flush();
    const int count =
        epoll_wait(poller_.get(), events.data(), kMaxLanes, kSilenceLimitMilliseconds);
    require(count > 0, "waiting");
    for (const epoll_event& event : std::span(events).first(count)) {
      receive(*static_cast<Connection*>(event.data.ptr));
    }
  }
}

// Calls are small, so a server always has room for them.
void Client::flush() {
  for (Connection* connection : with_unsent_) {
    const std::string& unsent = connection->unsent;
    const ssize_t sent = ::send(connection->socket.get(), unsent.data(), unsent.size(), 0);
    require(std::cmp_equal(sent, unsent.size()), "sending");
    connection->unsent.clear();
  }
  with_unsent_.clear();
}

// It reads no further than the end of a long record, so that it never has to move one.
void Client::receive(Connection& connection) {
  std::vector<std::byte>& buffer = connection.received;
  size_t& filled = connection.received_bytes;
  const auto record_bytes = [&](size_t start) -> size_t {
    if (filled - start < 4) return 4;
    const uint32_t mark = rpc::load_u32(&buffer[start]);
    require((mark & kLastFragment) != 0, "getting a reply in one fragment");
    return 4 + (mark & ~kLastFragment);
  };
  const size_t wanted = std::max(record_bytes(0), kReadAheadBytes);
  if (buffer.size() < wanted) buffer.resize(wanted);
  const ssize_t got = recv(connection.socket.get(), &buffer[filled], wanted - filled, 0);
  require(got > 0, "receiving");
  filled += got;
  size_t start = 0;
  for (size_t bytes = 0; (bytes = record_bytes(start)) <= filled - start; start += bytes) {
    deliver(std::span(buffer).subspan(start + 4, bytes - 4));
  }
  filled -= start;
  if (start > 0) std::memmove(buffer.data(), buffer.data() + start, filled);
}

void Client::deliver(rpc::Bytes record) {
  rpc::XdrReader reply(record);
  const Lane& lane = lanes_.at(reply.u32() % kMaxLanes);
  require(reply.u32() == 1 && reply.u32() == 0, "having a call accepted");
  reply.u32();
  reply.opaque(400);
  require(reply.u32() == 0, "a call");
  --in_flight_;
  lane.on_reply(reply);
  require(reply.ok(), "decoding a reply");
}

}  // namespace load
