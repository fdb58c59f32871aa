// One RPC call and its reply.
#pragma once

#include <memory>
#include <vector>

#include "rpc/dispatch/connection.h"
#include "rpc/memory/memory.h"
#include "rpc/wire/header.h"
#include "rpc/wire/xdr.h"

namespace rpc {

// Where the client can take a reply. Only RDMA sets limits.
struct ReplyRoom {
  // The size of each write chunk offered. Bulk items go to these in order; 0 asks for that item in
  // the stream.
  std::vector<size_t> write_chunk_bytes;
  // The most for the rest of the message.
  size_t stream_bytes = kMaxMessageBytes;
};

// Threads: only the connection's loop.
// Ownership: the transport's. `message` is valid until the program's handler ends; the reply's
// bulk items must lie in memory from allocate() or hold(), which lasts until they have been sent.
class Call {
 public:
  Connection& connection() const { return *connection_; }

  XdrReader arguments() const { return XdrReader(message, header.size); }

  // Pool memory for the reply's bulk data. Waits its turn when the pool is full, so ask only
  // once, and not in a call that came with bulk data. Null data means that there will be none:
  // answer Status::kDisconnect.
  io::Task<std::span<std::byte>> allocate(size_t bytes);
  void hold(Lease lease) { reply_leases_.push_back(std::move(lease)); }

  Message message;  // The whole call, from its XID.
  CallHeader header;
  ReplyRoom room;
  XdrWriter reply;  // The whole reply, from its XID.

  // The rest is for transports.

  void begin(std::shared_ptr<Connection> connection) { connection_ = std::move(connection); }
  // Pool memory for the call's own bytes. Null data if the connection closed first.
  io::Task<std::span<std::byte>> allocate_arguments(size_t bytes, Use use);
  void release_arguments();
  // Makes it ready for another begin(), keeping its storage.
  void reset();
  // The pool buffer that holds `data`, if this call has it.
  const rdmapool::Buffer* buffer_of(Bytes data) const;

 private:
  std::shared_ptr<Connection> connection_;
  Lease argument_lease_;
  std::vector<Lease> reply_leases_;
};

}  // namespace rpc
