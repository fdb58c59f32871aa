// XDR (RFC 4506).
#pragma once

#include <endian.h>

#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>

#include "rpc/wire/message.h"

namespace rpc {

inline Bytes as_bytes(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline uint32_t load_u32(const std::byte* from) {
  uint32_t value = 0;
  std::memcpy(&value, from, sizeof value);
  return be32toh(value);
}

inline void store_u32(std::byte* into, uint32_t value) {
  value = htobe32(value);
  std::memcpy(into, &value, sizeof value);
}

// Never reads past the end. After the first fault every read gives zero or nothing, so a caller
// decodes all its fields and then asks ok() once. What it gives are views of the message.
class XdrReader {
 public:
  explicit XdrReader(Bytes xdr) : xdr_(xdr) {}
  explicit XdrReader(const Message& message, size_t position = 0)
      : xdr_(message.xdr), bulk_(message.bulk), position_(position) {}

  uint32_t u32() {
    const Bytes word = fixed(4);
    return word.empty() ? 0 : load_u32(word.data());
  }
  uint64_t u64() {
    const uint64_t high = u32();
    return high << 32 | u32();
  }
  bool boolean() { return u32_up_to(1) != 0; }
  // For enumerations and counts.
  uint32_t u32_up_to(uint32_t most) {
    const uint32_t value = u32();
    if (value > most) fail();
    return ok_ ? value : 0;
  }

  // Skips the padding too.
  Bytes fixed(size_t bytes) {
    if (bytes > remaining() || padded(bytes) > remaining()) fail();
    if (!ok_) return {};
    const Bytes result = xdr_.subspan(position_, bytes);
    position_ += padded(bytes);
    return result;
  }
  // From the stream, or from the bulk item that belongs here, which must be in one slice.
  Bytes opaque(size_t max_bytes);
  std::string_view string(size_t max_bytes) { return as_text(opaque(max_bytes)); }

  void fail() { ok_ = false; }
  bool ok() const { return ok_; }
  size_t position() const { return position_; }
  size_t remaining() const { return xdr_.size() - position_; }

 private:
  Bytes xdr_;
  std::span<const Bulk> bulk_;
  size_t position_ = 0;
  bool ok_ = true;
};

// Builds a message. It keeps its storage when cleared, so a recycled writer does not allocate.
class XdrWriter {
 public:
  // A thread may have hundreds of recycled writers, so each keeps only this much, and they share a
  // few larger blocks, which have room for the usual listing.
  static constexpr size_t kKeptWriterBytes = 8 << 10;
  static constexpr size_t kSharedBlockBytes = 72 << 10;
  static constexpr size_t kMaxSpareBlocks = 16;

  void u32(uint32_t value) { store_u32(extend(4).data(), value); }
  void u64(uint64_t value) {
    u32(static_cast<uint32_t>(value >> 32));
    u32(static_cast<uint32_t>(value));
  }
  void boolean(bool value) { u32(value ? 1 : 0); }
  // Adds the padding too.
  void fixed(Bytes bytes);
  void opaque(Bytes bytes) {
    u32(static_cast<uint32_t>(bytes.size()));
    fixed(bytes);
  }
  void string(std::string_view text) { opaque(as_bytes(text)); }

  // Like opaque(), but the data stays where it is, and the writer holds it until it is cleared.
  // RDMA places such items in the client's write chunks, in order, while there are any.
  void bulk_opaque(std::span<const rdmapool::Slice> data);
  void bulk_opaque(rdmapool::Slice&& data) {
    u32(static_cast<uint32_t>(data.size()));
    bulk_fixed(std::move(data), MayUseChunk::kYes);
  }
  // With no length before it.
  void bulk_fixed(rdmapool::Slice&& data, MayUseChunk may_use_chunk) {
    bulk_.add(size_, may_use_chunk);
    bulk_.extend(std::move(data));
  }
  // Appends to the last item.
  void extend_bulk(rdmapool::Slice&& data) { bulk_.extend(std::move(data)); }

  // Room that the caller must fill. Valid until the next addition.
  std::span<std::byte> extend(size_t bytes) {
    if (bytes > storage_.capacity - size_) grow(bytes);
    size_ += bytes;
    return {storage_.bytes.get() + size_ - bytes, bytes};
  }
  void overwrite_u32(size_t position, uint32_t value) {
    store_u32(&storage_.bytes[position], value);
  }

  // Goes back to an earlier size(), dropping the bulk items beyond it.
  void truncate(size_t size);
  // Large storage goes to the thread's other writers, or is freed.
  void clear();

  size_t size() const { return size_; }
  // The storage that clear() would let go of.
  size_t large_storage_bytes() const {
    return storage_.capacity > kKeptWriterBytes ? storage_.capacity : 0;
  }
  Bytes xdr() const { return {storage_.bytes.get(), size_}; }
  Message message() const { return {xdr(), bulk_.items()}; }

 private:
  struct Storage {
    std::unique_ptr<std::byte[]> bytes;
    size_t capacity = 0;
  };

  void grow(size_t more_bytes);

  Storage storage_;
  Storage set_aside_;  // Its own small storage, while it uses a large one.
  size_t size_ = 0;
  BulkList bulk_;
};

}  // namespace rpc
