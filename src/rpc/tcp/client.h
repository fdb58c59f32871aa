// Occasional calls to another RPC server, over TCP, UDP or a Unix socket. Not for the data path.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "io/address.h"
#include "io/list.h"
#include "io/task.h"
#include "io/time.h"
#include "rpc/wire/header.h"

namespace rpc {

class Client;

// Ends the calls of many clients at once, and fails their later ones, with ECANCELED.
// Threads: only the clients' loop. Ownership: it must outlive them.
class Interrupter {
 public:
  void interrupt();
  bool is_interrupted() const { return interrupted_; }

 private:
  friend class Client;
  io::List<Client> clients_;
  bool interrupted_ = false;
};

struct UnixSocket {
  std::string path;
};

using ServerAddress = std::variant<io::Address, UnixSocket>;

struct ClientOptions {
  io::Duration timeout = std::chrono::seconds(5);  // For each call, connecting included.
  size_t max_reply_bytes = 64 << 10;
  const AuthSys* credentials = nullptr;  // Null: AUTH_NONE. They must outlive the client.
  std::optional<io::Address> source;     // Its port is ignored.
  bool privileged_port = false;          // Call from a port below 1024, if this process may.
  Interrupter* interrupter = nullptr;
  bool datagram = false;  // UDP in place of TCP.
};

// Connects when it is first used, and again after a failure. A call is sent twice only over UDP,
// with the same XID, when its reply is late.
//
// Errors name the server. Their codes: ETIMEDOUT, ECANCELED, EMSGSIZE for a reply that is too
// long, EBADMSG for one that is malformed, EPROTONOSUPPORT if the program, version or procedure is
// not served, EACCES if the credentials are refused, EPROTO for other refusals, and the socket's.
//
// Threads: one task at a time, on one loop.
// Ownership: arguments must last until the task ends.
class Client : public io::ListNode {
 public:
  using Results = std::vector<std::byte>;

  explicit Client(ServerAddress server, const ClientOptions& options = {});
  ~Client();

  // Only for callers that must know whether a failed call can have reached the server.
  io::Task<io::Result<void>> connect();

  // Takes and gives XDR, without the RPC headers.
  io::Task<io::Result<Results>> call(Procedure procedure, Bytes arguments);

  // A one-way message. A client that has sent one cannot call() afterwards.
  io::Task<io::Result<void>> send(Procedure procedure, Bytes arguments);

 private:
  friend class Interrupter;
  struct Stream;
  enum class Step { kConnect, kSend, kReceive };

  io::Task<io::Result<Results>> run(Step last, Procedure procedure, Bytes arguments);
  io::Task<io::SysResult<Results>> exchange(Step last, Bytes message);
  io::Task<io::SysResult<void>> open();
  io::Task<io::SysResult<Results>> receive();
  io::Task<io::SysResult<Results>> exchange_datagrams(Step last, Bytes message);
  io::Result<Results> results_of(Bytes reply) const;
  void break_off(int code);
  std::string name() const;

  const ServerAddress server_;
  const ClientOptions options_;
  std::unique_ptr<Stream> stream_;
  uint32_t xid_;
  int broken_off_ = 0;  // Why the step at hand was ended early.
};

}  // namespace rpc
