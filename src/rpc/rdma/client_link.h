// The client's end of an RDMA connection, made as Linux's NFS client makes it.
#pragma once

#include <rdmapool/verbs.h>

#include <deque>
#include <span>
#include <string>

#include "io/time.h"
#include "rpc/rdma/verbs_handles.h"
#include "rpc/wire/xdr.h"

namespace rpc::rdma {

// It moves whole messages, and needs no loop: it makes progress only in wait().
//
// Threads: one.
// Ownership: memory that the server was told of must outlive it.
class ClientLink {
 public:
  using Message = std::vector<std::byte>;

  struct Options {
    Bytes private_data;
    uint32_t depth = 0;        // Of each queue.
    size_t message_bytes = 0;  // The largest, either way.
  };

  // Finds the device that reaches `server`. It blocks for up to ten seconds.
  static io::Result<std::unique_ptr<ClientLink>> resolve(const io::Address& server,
                                                         std::optional<uint8_t> tos = {});
  ~ClientLink();

  ibv_context* context() const { return id_->verbs; }
  // Sends the request. `domain` is on context().
  io::Result<void> connect(std::shared_ptr<rdmapool::ProtectionDomain> domain,
                           const Options& options);

  // Takes in what has happened on any of `links`, waiting for up to `timeout` if nothing has.
  static void wait(std::span<ClientLink* const> links, io::Duration timeout);

  bool is_connected() const { return connected_; }
  // Why it was refused, or has ended. Empty until then.
  const std::string& end() const { return end_; }
  const Message& server_private_data() const { return server_private_data_; }

  void send(Bytes message);
  std::optional<Message> take_message();

 private:
  ClientLink() = default;

  io::Result<void> await_event(rdma_cm_event_type expected, std::string_view failure);
  io::Result<void> make_queues();
  ibv_sge slot(uint64_t index, size_t bytes) const;
  void post_receive(uint64_t index);
  void post_unsent();
  void read_events();
  void read_completions();
  void note_end(std::string_view reason);

  EventChannel channel_;
  CmId id_;
  std::shared_ptr<rdmapool::ProtectionDomain> domain_;
  CompletionChannel completion_channel_;
  CompletionQueue completions_;
  uint32_t depth_ = 0;
  size_t message_bytes_ = 0;
  Message slots_;  // The receives, then the sends.
  std::shared_ptr<rdmapool::MemoryRegion> region_;
  uint64_t sends_posted_ = 0;
  uint64_t sends_completed_ = 0;
  std::deque<Message> unsent_;
  std::deque<Message> received_;
  Message server_private_data_;
  bool connected_ = false;
  std::string end_;
};

}  // namespace rpc::rdma
