#include "rpc/rdma/chunks.h"

#include <algorithm>

namespace rpc::rdma {
namespace {

Piece piece_of(const RdmaCall& call, Bytes data, const SendRules& rules) {
  const rdmapool::Buffer* buffer = call.buffer_of(data);
  if (buffer == nullptr) return {data};
  return {data, buffer->lkey(rules.device.keys)};
}

// Fills a chunk's segments in order, and when it ends leaves in each the length that was written.
class ChunkFiller {
 public:
  ChunkFiller(RdmaCall& call, const Chunk& chunk, const SendRules& rules)
      : call_(call), rules_(rules), segments_(call.transport.segments_of(chunk)) {}
  ChunkFiller(const ChunkFiller&) = delete;
  ~ChunkFiller() {
    for (Segment& segment : segments_) segment.bytes = std::exchange(used_bytes_, 0);
  }

  // The chunk must have room.
  void write(Bytes data) {
    const Piece whole = piece_of(call_, data, rules_);
    while (!data.empty()) {
      const Segment& segment = segments_.front();
      size_t bytes = std::min<size_t>(data.size(), segment.bytes - used_bytes_);
      if (!whole.key) bytes = std::min(bytes, rules_.max_copied_bytes);
      if (bytes > 0) {
        call_.transfer.add_write({data.first(bytes), whole.key}, segment.key,
                                 segment.address + used_bytes_);
      }
      data = data.subspan(bytes);
      used_bytes_ += static_cast<uint32_t>(bytes);
      if (used_bytes_ == segment.bytes) {
        segments_ = segments_.subspan(1);
        used_bytes_ = 0;
      }
    }
  }

 private:
  RdmaCall& call_;
  const SendRules& rules_;
  std::span<Segment> segments_;
  uint32_t used_bytes_ = 0;
};

// Only a key that every segment shares is safe: Linux keeps the key of its padding segment for
// the whole connection.
std::optional<uint32_t> key_to_invalidate(const TransportHeader& header) {
  if (header.segments.empty()) return std::nullopt;
  const uint32_t key = header.segments.front().key;
  const bool shared = std::all_of(header.segments.begin(), header.segments.end(),
                                  [&](const Segment& segment) { return segment.key == key; });
  return shared ? std::optional(key) : std::nullopt;
}

bool fill_write_chunks(RdmaCall& call, const SendRules& rules, Counters& counters) {
  const std::span<const Bulk> items = call.reply.message().bulk;
  const std::vector<Chunk>& chunks = call.transport.write_chunks;
  call.stream_bulk.clear();
  for (size_t i = 0; i < std::max(items.size(), chunks.size()); ++i) {
    // A chunk with no segments asks for its item in the stream (RFC 8166, 4.3.2.3).
    if (i >= chunks.size() || chunks[i].count == 0) {
      if (i < items.size()) call.stream_bulk.push_back(items[i]);
      continue;
    }
    ChunkFiller filler(call, chunks[i], rules);
    if (i >= items.size()) continue;
    const Bytes data = items[i].data;
    if (data.size() > chunks[i].bytes) return false;
    filler.write(data);
    counters.write_chunks.add();
    counters.rdma.sent_bytes.add(data.size());
    if (call.buffer_of(data) == nullptr) counters.rdma.copied_payload_bytes.add(data.size());
  }
  return true;
}

// A long stream takes several round trips through the send ring, so it goes from a pool buffer
// if one is to be had at once.
Bytes stage(RdmaCall& call, Bytes xdr, const SendRules& rules) {
  if (xdr.size() <= rules.max_copied_bytes) return xdr;
  Lease lease = call.connection().account().try_acquire(xdr.size(), Use::kData);
  if (!lease) return xdr;
  const std::span<std::byte> staged = lease.bytes();
  std::copy(xdr.begin(), xdr.end(), staged.begin());
  call.hold(std::move(lease));
  return staged;
}

// A Send gathers one item from where it lies, between two copied runs.
void add_inline_stream(RdmaCall& call, const Message& stream, const SendRules& rules,
                       Counters& counters) {
  bool can_gather = rules.device.max_gather >= kMaxGather;
  size_t copied_bytes = 0;
  for (const Bulk& item : stream.bulk) copied_bytes += item.data.size();
  stream.for_each_piece([&](Bytes data) {
    const Piece piece = can_gather ? piece_of(call, data, rules) : Piece{data};
    if (piece.key) {
      can_gather = false;
      copied_bytes -= data.size();
    }
    call.transfer.extend_send(piece);
  });
  counters.rdma.copied_payload_bytes.add(copied_bytes);
}

}  // namespace

void plan_reads(RdmaCall& call, std::span<std::byte> memory, const SendRules& rules) {
  const TransportHeader& header = call.transport;
  const auto key = piece_of(call, memory, rules).key;
  const auto read = [&](const Chunk& chunk) {
    const Bytes whole = memory.first(chunk.bytes);
    for (const Segment& segment : header.segments_of(chunk)) {
      if (segment.bytes > 0) call.transfer.add_read({memory.first(segment.bytes), key}, segment);
      memory = memory.subspan(segment.bytes);
    }
    return whole;
  };

  call.transfer.clear();
  call.argument_bulk.clear();
  // Data first, where the buffer is page-aligned.
  for (const Chunk& chunk : header.read_chunks) {
    call.argument_bulk.push_back({chunk.position, read(chunk)});
  }
  call.message = {header.call_chunk ? read(*header.call_chunk) : header.inline_message,
                  call.argument_bulk};
}

void describe_room(RdmaCall& call, const SendRules& rules) {
  const TransportHeader& header = call.transport;
  for (const Chunk& chunk : header.write_chunks) {
    call.room.write_chunk_bytes.push_back(std::min(chunk.bytes, kMaxMessageBytes));
  }
  const size_t inline_bytes =
      rules.inline_bytes - std::min(rules.inline_bytes, header.reply_header_bytes());
  const size_t chunk_bytes = header.reply_chunk ? header.reply_chunk->bytes : 0;
  call.room.stream_bytes = std::min(std::max(inline_bytes, chunk_bytes), kMaxMessageBytes);
}

bool plan_reply(RdmaCall& call, const SendRules& rules, uint32_t credits, Counters& counters) {
  const TransportHeader& header = call.transport;
  const size_t header_bytes = header.reply_header_bytes();
  call.transfer.clear();
  if (header_bytes > rules.inline_bytes || !fill_write_chunks(call, rules, counters)) return false;

  Message stream{call.reply.xdr(), call.stream_bulk};
  const size_t stream_bytes = stream.whole_size();
  const bool fits_inline = header_bytes + stream_bytes <= rules.inline_bytes;
  if (!fits_inline && (!header.reply_chunk || stream_bytes > header.reply_chunk->bytes)) {
    return false;
  }
  if (header.reply_chunk) {
    ChunkFiller filler(call, *header.reply_chunk, rules);
    if (!fits_inline) {
      stream.xdr = stage(call, stream.xdr, rules);
      stream.for_each_piece([&](Bytes data) { filler.write(data); });
      counters.reply_chunks.add();
    }
  }

  call.reply_header.clear();
  encode_header(call.reply_header, header, credits,
                fits_inline ? Placement::kInline : Placement::kReplyChunk);
  call.transfer.add_send(true, rules.invalidate ? key_to_invalidate(header) : std::nullopt);
  call.transfer.extend_send({call.reply_header.xdr()});
  if (fits_inline) add_inline_stream(call, stream, rules, counters);
  counters.rdma.sent_bytes.add(stream_bytes);
  return true;
}

void plan_error(RdmaCall& call, Verdict verdict, uint32_t credits) {
  call.reply_header.clear();
  encode_error(call.reply_header, call.transport, credits, verdict);
  call.transfer.clear();
  call.transfer.add_send(true, std::nullopt);
  call.transfer.extend_send({call.reply_header.xdr()});
}

}  // namespace rpc::rdma
