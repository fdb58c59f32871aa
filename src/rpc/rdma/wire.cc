#include "rpc/rdma/wire.h"

#include "rpc/memory/memory.h"

namespace rpc::rdma {
namespace {

constexpr uint32_t kVersion = 1;
constexpr size_t kSegmentBytes = 16;

enum class Type : uint32_t { kMessage = 0, kNoMessage = 1, kDone = 3, kError = 4 };
constexpr uint32_t kErrorVersion = 1;
constexpr uint32_t kErrorChunk = 2;

constexpr uint32_t kPrivateMagic = 0xf6ab0e18;
constexpr std::byte kPrivateVersion{1};
constexpr std::byte kRemoteInvalidationFlag{1};
constexpr uint32_t kSizeUnitBytes = 1024;

void add_segment(XdrReader& in, TransportHeader& header, Chunk& chunk) {
  const Segment segment{in.u32(), in.u32(), in.u64()};
  if (header.segments.size() == kMaxSegments || segment.address > UINT64_MAX - segment.bytes) {
    in.fail();
  }
  if (!in.ok()) return;
  header.segments.push_back(segment);
  ++chunk.count;
  chunk.bytes += segment.bytes;
}

void decode_read_list(XdrReader& in, TransportHeader& header) {
  while (in.boolean()) {
    const size_t position = in.u32();
    if (position == 0) {
      if (!header.read_chunks.empty()) return in.fail();
      if (!header.call_chunk) header.call_chunk.emplace();
      add_segment(in, header, *header.call_chunk);
      continue;
    }
    if (header.read_chunks.empty() || header.read_chunks.back().position != position) {
      if (header.read_chunks.size() == kMaxChunks) return in.fail();
      header.read_chunks.push_back({.first = header.segments.size(), .position = position});
    }
    add_segment(in, header, header.read_chunks.back());
  }
}

Chunk decode_write_chunk(XdrReader& in, TransportHeader& header) {
  Chunk chunk{.first = header.segments.size()};
  const uint32_t count = in.u32_up_to(kMaxSegments);
  for (uint32_t i = 0; i < count && in.ok(); ++i) add_segment(in, header, chunk);
  return chunk;
}

// The wire counts positions in the whole message (RFC 8166, 3.4.5); these count without the
// chunks. False if chunks overlap, or lie beyond the stream.
bool reduce_positions(std::vector<Chunk>& chunks, size_t stream_bytes) {
  size_t left_out = 0;
  size_t previous = 0;
  for (Chunk& chunk : chunks) {
    if (chunk.position % 4 != 0 || chunk.position < left_out + previous) return false;
    previous = chunk.position -= left_out;
    if (chunk.position > stream_bytes) return false;
    left_out += padded(chunk.bytes);
  }
  return true;
}

void encode_chunk(XdrWriter& out, const TransportHeader& header, const Chunk& chunk) {
  out.u32(static_cast<uint32_t>(chunk.count));
  for (const Segment& segment : header.segments_of(chunk)) {
    out.u32(segment.key);
    out.u32(segment.bytes);
    out.u64(segment.address);
  }
}

}  // namespace

size_t TransportHeader::read_bytes() const {
  size_t bytes = call_chunk ? call_chunk->bytes : 0;
  for (const Chunk& chunk : read_chunks) bytes += chunk.bytes;
  return bytes;
}

size_t TransportHeader::reply_header_bytes() const {
  size_t bytes = kMinHeaderBytes;
  for (const Chunk& chunk : write_chunks) bytes += 8 + chunk.count * kSegmentBytes;
  return bytes + (reply_chunk ? 4 + reply_chunk->count * kSegmentBytes : 0);
}

HeaderCheck decode_header(Bytes received, TransportHeader& header) {
  header.segments.clear();
  header.read_chunks.clear();
  header.write_chunks.clear();
  header.call_chunk = header.reply_chunk = std::nullopt;
  header.inline_message = {};
  if (received.size() < kMinHeaderBytes) return HeaderCheck::kDiscard;

  XdrReader in(received);
  header.xid = in.u32();
  header.version = in.u32();
  in.u32();  // The credits that the client would like.
  const auto type = static_cast<Type>(in.u32());
  if (header.version != kVersion) return HeaderCheck::kBadVersion;
  if (type == Type::kDone || type == Type::kError) return HeaderCheck::kDiscard;
  if (type != Type::kMessage && type != Type::kNoMessage) return HeaderCheck::kBadChunks;

  decode_read_list(in, header);
  while (in.boolean()) {
    if (header.write_chunks.size() == kMaxChunks) return HeaderCheck::kBadChunks;
    header.write_chunks.push_back(decode_write_chunk(in, header));
  }
  if (in.boolean()) header.reply_chunk = decode_write_chunk(in, header);
  if (!in.ok() || header.call_chunk.has_value() != (type == Type::kNoMessage)) {
    return HeaderCheck::kBadChunks;
  }

  if (type == Type::kMessage) header.inline_message = received.subspan(in.position());
  const size_t stream_bytes =
      header.call_chunk ? header.call_chunk->bytes : header.inline_message.size();
  const bool valid =
      header.read_bytes() <= kMaxMessageBytes && reduce_positions(header.read_chunks, stream_bytes);
  return valid ? HeaderCheck::kValid : HeaderCheck::kBadChunks;
}

void encode_header(XdrWriter& out, const TransportHeader& header, uint32_t credits,
                   Placement placement) {
  out.u32(header.xid);
  out.u32(kVersion);
  out.u32(credits);
  out.u32(
      static_cast<uint32_t>(placement == Placement::kInline ? Type::kMessage : Type::kNoMessage));
  out.boolean(false);  // A reply has no read list.
  for (const Chunk& chunk : header.write_chunks) {
    out.boolean(true);
    encode_chunk(out, header, chunk);
  }
  out.boolean(false);
  out.boolean(header.reply_chunk.has_value());
  if (header.reply_chunk) encode_chunk(out, header, *header.reply_chunk);
}

void encode_error(XdrWriter& out, const TransportHeader& header, uint32_t credits,
                  HeaderCheck verdict) {
  out.u32(header.xid);
  out.u32(header.version);
  out.u32(credits);
  out.u32(static_cast<uint32_t>(Type::kError));
  if (verdict == HeaderCheck::kBadVersion) {
    out.u32(kErrorVersion);
    out.u32(kVersion);
    out.u32(kVersion);
  } else {
    out.u32(kErrorChunk);
  }
}

PrivateData PrivateData::decode(Bytes bytes) {
  const auto size_of = [](std::byte code) {
    return (std::to_integer<uint32_t>(code) + 1) * kSizeUnitBytes;
  };
  // Other layers may put data of their own first (RFC 8797, section 5).
  for (; bytes.size() >= 8; bytes = bytes.subspan(1)) {
    if (load_u32(bytes.data()) != kPrivateMagic || bytes[4] != kPrivateVersion) continue;
    return {(bytes[5] & kRemoteInvalidationFlag) != std::byte{0}, size_of(bytes[6]),
            size_of(bytes[7])};
  }
  return {};
}

std::array<std::byte, 8> PrivateData::encode() const {
  std::array<std::byte, 8> bytes{};
  store_u32(bytes.data(), kPrivateMagic);
  bytes[4] = kPrivateVersion;
  bytes[5] = remote_invalidation ? kRemoteInvalidationFlag : std::byte{0};
  bytes[6] = static_cast<std::byte>(send_bytes / kSizeUnitBytes - 1);
  bytes[7] = static_cast<std::byte>(receive_bytes / kSizeUnitBytes - 1);
  return bytes;
}

}  // namespace rpc::rdma
