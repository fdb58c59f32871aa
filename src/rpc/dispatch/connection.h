// A client's connection, as a program sees it on any transport.
#pragma once

#include <memory>
#include <string_view>

#include "io/address.h"
#include "rpc/dispatch/counters.h"
#include "rpc/dispatch/load/call_activity.h"
#include "rpc/memory/client_account.h"
#include "rpc/wire/xdr.h"

namespace rpc {

class CallbackChannel;
class Endpoint;
struct Service;

enum class Transport { kTcp, kRdma, kUdp };

// Unique in the process, and never reused.
enum class ConnectionId : uint64_t {};

// Threads: only its endpoint's loop.
// Ownership: shared. Its transport holds it until it is torn down, and each of its calls holds it.
// A program that keeps it lets go in on_closed(), or when its last call ends.
class Connection : public io::ListNode, public std::enable_shared_from_this<Connection> {
 public:
  virtual ~Connection();

  ConnectionId id() const { return id_; }
  Transport transport() const { return transport_; }
  const io::Address& peer() const { return peer_; }
  const io::Address& local() const { return local_; }
  Endpoint& endpoint() const { return endpoint_; }
  ClientAccount& account() const { return *account_; }
  const Service& service() const { return service_; }

  // Calls that are running go on to their end, and their replies go only to the reply cache.
  // Programs hear of it before this returns. Closing again does nothing.
  void close(std::string_view reason);
  // The same, and they log and count the cause.
  void close_as_stalled(std::string_view reason);
  void close_for_violation(std::string_view reason);
  // A stranger's host is in no client list. It gets no pool memory.
  virtual bool is_stranger() const { return false; }
  bool is_closed() const { return cancellation_.cancelled; }
  // For waits that should end when the connection closes.
  Cancellation& cancellation() { return cancellation_; }

  // For calls to the client. What it gives may be handed to any worker, and kept.
  std::shared_ptr<CallbackChannel> callbacks();

  // These three are for the dispatcher.
  void on_callback_reply(Bytes reply);
  void count_call() {
    account_->count_call();
    transport_counters_.calls.add();
  }
  const ConnectionRows& load_rows() {
    if (load_rows_.client == nullptr || was_stranger_) find_load_rows();
    return load_rows_;
  }

 protected:
  Connection(Endpoint& endpoint, Transport transport, const io::Address& peer,
             const io::Address& local);

  // Starts the teardown. Must not resume any task before it returns.
  virtual void on_close() = 0;

  // Queues a copy of a whole RPC call, and must not close the connection before it returns.
  // EMSGSIZE: too large for the transport. ENOBUFS: too many are unsent.
  virtual io::SysResult<void> send_call(Bytes message) = 0;
  // How many answers to such calls the transport can take at once.
  virtual size_t max_unanswered_callbacks() const = 0;

 private:
  friend class CallbackChannel;

  void find_load_rows();

  Endpoint& endpoint_;
  const ConnectionId id_;
  const Transport transport_;
  const io::Address peer_;
  const io::Address local_;
  Service& service_;
  TransportCounters& transport_counters_;
  std::shared_ptr<ClientAccount> account_;
  std::shared_ptr<CallbackChannel> callbacks_;  // Made when it is first asked for.
  Cancellation cancellation_;
  ConnectionRows load_rows_;
  bool was_stranger_ = false;  // When those were found.
};

}  // namespace rpc
