#include "rpc/rdma/chunks.h"

#include <algorithm>

namespace rpc::rdma {
namespace {

// Bytes that lie in no slice are copied as they are posted.
Piece piece_of(Bytes data, const rdmapool::Slice* memory, const SendRules& rules) {
  if (memory == nullptr) return {data};
  return {data, memory->lkey(rules.device.keys)};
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
  void write(Bytes data, const rdmapool::Slice* memory) {
    if (data.empty()) return;
    const Piece whole = piece_of(data, memory, rules_);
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

// Pairs the items that may use a chunk with the chunks, in order. The others stay in the stream.
bool fill_write_chunks(RdmaCall& call, const SendRules& rules, Counters& counters) {
  std::span<const Chunk> chunks = call.transport.write_chunks;
  call.stream_bulk.clear();
  for (const Bulk& item : call.reply.message().bulk) {
    const Chunk* chunk = nullptr;
    if (item.may_use_chunk == MayUseChunk::kYes && !chunks.empty()) {
      chunk = &chunks.front();
      chunks = chunks.subspan(1);
    }
    // A chunk with no segments asks for its item in the stream (RFC 8166, 4.3.2.3).
    if (chunk == nullptr || chunk->count == 0) {
      call.stream_bulk.push_back(item);
      continue;
    }
    if (item.bytes > chunk->bytes) return false;
    ChunkFiller filler(call, *chunk, rules);
    for (const rdmapool::Slice& slice : item.slices) filler.write(slice.bytes(), &slice);
    counters.write_chunks.add();
    counters.rdma.sent_bytes.add(item.bytes);
  }
  for (const Chunk& unused : chunks) const ChunkFiller returns_it_empty(call, unused, rules);
  return true;
}

// A long stream takes several round trips through the send ring, so it goes from a pool buffer
// if one is to be had at once.
void fill_reply_chunk(RdmaCall& call, ChunkFiller& filler, Message stream, const SendRules& rules) {
  const rdmapool::Slice* staged = nullptr;
  if (stream.xdr.size() > rules.max_copied_bytes && call.try_reserve(stream.xdr.size())) {
    staged = &call.reply_memory();
    std::copy(stream.xdr.begin(), stream.xdr.end(), staged->data());
    stream.xdr = staged->bytes();
  }
  stream.for_each_run([&](Bytes run, const rdmapool::Slice* memory) { filler.write(run, memory); },
                      staged);
}

// A Send gathers one slice from where it lies, between two copied runs.
void add_inline_stream(RdmaCall& call, const Message& stream, const SendRules& rules,
                       Counters& counters) {
  bool can_gather = rules.device.max_gather >= kMaxGather;
  size_t copied_bytes = 0;
  for (const Bulk& item : stream.bulk) copied_bytes += item.bytes;
  stream.for_each_run([&](Bytes data, const rdmapool::Slice* memory) {
    const Piece piece = piece_of(data, can_gather ? memory : nullptr, rules);
    if (piece.key) {
      can_gather = false;
      copied_bytes -= data.size();
    }
    call.transfer.extend_send(piece);
  });
  counters.rdma.copied_payload_bytes.add(copied_bytes);
}

}  // namespace

void plan_reads(RdmaCall& call, const SendRules& rules) {
  const TransportHeader& header = call.transport;
  const rdmapool::Slice& memory = call.argument_memory();
  size_t used_bytes = 0;
  const auto read = [&](const Chunk& chunk) {
    rdmapool::Slice whole = part_of(memory, used_bytes, chunk.bytes);
    for (const Segment& segment : header.segments_of(chunk)) {
      const Bytes into = memory.bytes().subspan(used_bytes, segment.bytes);
      if (!into.empty()) call.transfer.add_read(piece_of(into, &memory, rules), segment);
      used_bytes += segment.bytes;
    }
    return whole;
  };

  call.transfer.clear();
  // Data first, where the buffer is page-aligned.
  for (const Chunk& chunk : header.read_chunks) {
    call.argument_items.add(chunk.position, MayUseChunk::kYes);
    call.argument_items.extend(read(chunk));
  }
  call.message = {
      header.call_chunk ? Bytes(read(*header.call_chunk).bytes()) : header.inline_message,
      call.argument_items.items()};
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

  const Message stream{call.reply.xdr(), call.stream_bulk};
  const size_t stream_bytes = stream.whole_size();
  const bool fits_inline = header_bytes + stream_bytes <= rules.inline_bytes;
  if (!fits_inline && (!header.reply_chunk || stream_bytes > header.reply_chunk->bytes)) {
    return false;
  }
  if (header.reply_chunk) {
    ChunkFiller filler(call, *header.reply_chunk, rules);
    if (!fits_inline) {
      fill_reply_chunk(call, filler, stream, rules);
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

void plan_error(RdmaCall& call, HeaderCheck verdict, uint32_t credits) {
  call.reply_header.clear();
  encode_error(call.reply_header, call.transport, credits, verdict);
  call.transfer.clear();
  call.transfer.add_send(true, std::nullopt);
  call.transfer.extend_send({call.reply_header.xdr()});
}

}  // namespace rpc::rdma
