// The transport header (RFC 8166, section 4) and connection private data (RFC 8797).
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "rpc/wire/xdr.h"

namespace rpc::rdma {

inline constexpr size_t kMinHeaderBytes = 28;
// In one header, over all its chunks.
inline constexpr size_t kMaxSegments = 512;
inline constexpr size_t kMaxChunks = 16;

// A piece of the client's memory.
struct Segment {
  uint32_t key = 0;
  uint32_t bytes = 0;
  uint64_t address = 0;
};

// A run of a header's segments.
struct Chunk {
  size_t first = 0;
  size_t count = 0;
  size_t bytes = 0;
  size_t position = 0;  // Of a read chunk's data, in the stream that leaves such data out.
};

struct TransportHeader {
  uint32_t xid = 0;
  uint32_t version = 0;
  std::vector<Segment> segments;
  std::optional<Chunk> call_chunk;  // The read chunk at position zero: the call itself.
  std::vector<Chunk> read_chunks;
  std::vector<Chunk> write_chunks;
  std::optional<Chunk> reply_chunk;
  Bytes inline_message;

  std::span<Segment> segments_of(const Chunk& chunk) {
    return std::span(segments).subspan(chunk.first, chunk.count);
  }
  std::span<const Segment> segments_of(const Chunk& chunk) const {
    return std::span(segments).subspan(chunk.first, chunk.count);
  }
  // All that has to be read from the client.
  size_t read_bytes() const;
  // The size of a reply's header, which echoes the write and reply chunks.
  size_t reply_header_bytes() const;
};

enum class HeaderCheck { kValid, kDiscard, kBadVersion, kBadChunks };

// A valid header's read chunks are in order, lie within the call, and are no larger than a
// message may be. `header` keeps its storage from use to use.
HeaderCheck decode_header(Bytes received, TransportHeader& header);

enum class Placement { kInline, kReplyChunk };

// Echoes the write and reply chunks of `header`, with their segments' lengths as they are now.
void encode_header(XdrWriter& out, const TransportHeader& header, uint32_t credits,
                   Placement placement);
// For kBadVersion or kBadChunks.
void encode_error(XdrWriter& out, const TransportHeader& header, uint32_t credits,
                  HeaderCheck verdict);

// The defaults are those of a peer that says nothing.
struct PrivateData {
  bool remote_invalidation = false;
  uint32_t send_bytes = 1024;
  uint32_t receive_bytes = 1024;

  static PrivateData decode(Bytes bytes);
  std::array<std::byte, 8> encode() const;
};

}  // namespace rpc::rdma
