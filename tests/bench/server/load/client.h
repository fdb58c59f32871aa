// RPC calls over loopback TCP, many at once on many connections. Any failure ends the program.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "io/fd.h"
#include "rpc/wire/xdr.h"

namespace load {

using Clock = std::chrono::steady_clock;

void require(bool done, std::string_view what);

// It has one call in flight at a time.
struct Lane {
  uint32_t index = 0;
  uint32_t calls = 0;  // That it has sent.
  Clock::time_point sent_at;
  std::function<void(rpc::XdrReader& results)> on_reply;  // It may send the next call.
};

class Client {
 public:
  Client(uint16_t port, size_t connections, size_t lanes);

  std::vector<Lane>& lanes() { return lanes_; }

  // Starts a call as root. Add its arguments, and send() it.
  rpc::XdrWriter& begin(Lane& lane, uint32_t program, uint32_t version, uint32_t procedure);
  // Connections take turns.
  void send(Lane& lane);
  void run_until_idle();
  // Sends the first lane's call, and waits.
  void call(const std::function<void(rpc::XdrReader& results)>& on_reply);

 private:
  struct Connection {
    io::Fd socket;
    std::string unsent;
    std::vector<std::byte> received;
    size_t received_bytes = 0;
  };

  void flush();
  void receive(Connection& connection);
  void deliver(rpc::Bytes record);

  io::Fd poller_;
  std::vector<Connection> connections_;
  std::vector<Connection*> with_unsent_;
  std::vector<Lane> lanes_;
  rpc::XdrWriter call_;
  size_t sent_ = 0;
  size_t in_flight_ = 0;
  uint32_t next_xid_;
};

}  // namespace load
