// Reads the upstream's records, and puts each part of a reply where it is to be sent from.
#pragma once

#include <array>

#include "nfs/proxy/call_plan.h"
#include "nfs/proxy/counters.h"
#include "rpc/dispatch/call.h"
#include "rpc/tcp/records.h"
#include "rpc/wire/header.h"

namespace nfs::proxy {

// What to look for in a call's reply, and the pool memory that it gets before it is forwarded.
// The shape is kOpaque where the data is as well off in the stream.
struct ReplyNeeds {
  ReplyShape shape = ReplyShape::kOpaque;
  size_t buffer_bytes = 0;
};
ReplyNeeds needs_of(const CallPlan& plan, const rpc::ReplyRoom& room, rpc::Transport transport);

// It never waits for the pool: the calls that hold it may be waiting for the replies behind this
// one. What was not foreseen goes to a buffer that is free at once, or to a bounded stream.
//
// Errors are those of rpc::tcp::RecordReader, and EBADMSG for a record that is not RPC.
// Threads: one task at a time.
class ReplyReader {
 public:
  // Room for the largest ACL or extended attribute, and the results around it.
  static constexpr size_t kMaxStreamBytes = 80 << 10;

  struct Start {
    uint32_t xid;
    rpc::Direction direction;
  };

  ReplyReader(io::Socket& socket, io::Duration record_timeout, Counters& counters);

  // Call these around the wait for a reply that has a buffer, so that its data is not read ahead.
  void expect_data() { records_.expect_large_records(++expected_data_ > 0); }
  void stop_expecting_data() { records_.expect_large_records(--expected_data_ > 0); }

  // Waits for a record. One of the three functions below must then read it to its end.
  io::Task<io::SysResult<Start>> next();

  // Replaces call.reply, with its data in call.reply_memory() if that has room. Gives kSystemError
  // for a reply that can never be carried, and kDisconnect for one that the pool has no room for
  // now.
  io::Task<io::SysResult<rpc::Status>> read_reply(rpc::Call& call, ReplyShape shape);
  // False if it has more than `max_bytes`.
  io::Task<io::SysResult<bool>> read_whole(rpc::XdrWriter& into, size_t max_bytes);
  io::Task<io::SysResult<void>> discard();

 private:
  static constexpr size_t kMinHeadBytes = 8;
  static constexpr size_t kMaxHeadBytes = 256;

  io::Task<io::SysResult<bool>> read_items(rpc::Call& call, ReplyShape shape);
  io::Task<io::SysResult<bool>> read_item(rpc::Call& call, size_t bytes);
  io::Task<io::SysResult<size_t>> append(rpc::XdrWriter& stream, size_t bytes);
  io::Task<io::SysResult<size_t>> read(std::span<std::byte> into);
  io::Task<io::SysResult<size_t>> read_into_pool(std::span<std::byte> into);
  size_t take_from_head(std::span<std::byte> into);

  std::span<std::byte> unused_memory(const rpc::Call& call) const {
    return call.reply_memory().bytes().subspan(used_bytes_);
  }
  bool reserve_anew(rpc::Call& call, size_t bytes);
  void add_item(rpc::Call& call, size_t bytes, rpc::MayUseChunk may_use_chunk);

  bool at_end() const { return head_left_.empty() && records_.at_record_end(); }
  size_t known_bytes_left() const { return head_left_.size() + records_.fragment_left(); }
  size_t most_bytes_left() const;

  rpc::tcp::RecordReader records_;
  Counters& counters_;
  size_t expected_data_ = 0;
  size_t used_bytes_ = 0;  // Of the memory of the call at hand.
  // A record's first bytes are read in one go: as many as came before the data in the last READ.
  size_t head_bytes_ = kMinHeadBytes;
  std::array<std::byte, kMaxHeadBytes> head_{};
  rpc::Bytes head_left_;
};

}  // namespace nfs::proxy
