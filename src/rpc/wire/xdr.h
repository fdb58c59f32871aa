// XDR (RFC 4506), with bulk data kept beside the stream so that it is never copied.
#pragma once

#include <endian.h>

#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace rpc {

using Bytes = std::span<const std::byte>;

constexpr size_t padding_of(size_t bytes) { return -bytes & 3; }
constexpr size_t padded(size_t bytes) { return bytes + padding_of(bytes); }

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

// Bytes that belong at `position` of a stream which leaves them, and their padding, out.
struct Bulk {
  size_t position = 0;
  Bytes data;
};

// A view of one RPC message. Bulk items are in order of position.
struct Message {
  Bytes xdr;
  std::span<const Bulk> bulk;

  // Its size with every item and its padding in place.
  size_t whole_size() const;

  // Calls `visit` with each non-empty run of the whole message, padding included, in order.
  template <class Visit>
  void for_each_piece(Visit&& visit) const {
    static constexpr std::byte kZeros[3] = {};
    const auto offer = [&](Bytes piece) {
      if (!piece.empty()) visit(piece);
    };
    size_t done = 0;
    for (const Bulk& item : bulk) {
      offer(xdr.subspan(done, item.position - done));
      offer(item.data);
      offer(Bytes(kZeros, padding_of(item.data.size())));
      done = item.position;
    }
    offer(xdr.subspan(done));
  }

  std::vector<std::byte> flatten() const;
};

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
  // From the stream, or from the bulk item that belongs here.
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

  // Like opaque(), but `data` stays where it is, and must last until the message has been sent.
  // RDMA places such items in the client's write chunks, in order, while there are any.
  void bulk_opaque(Bytes data) {
    u32(static_cast<uint32_t>(data.size()));
    bulk_fixed(data);
  }
  void bulk_fixed(Bytes data) { bulk_.push_back({size_, data}); }

  // Room that the caller must fill. Valid until the next addition.
  std::span<std::byte> extend(size_t bytes) {
    if (bytes > capacity_ - size_) grow(bytes);
    size_ += bytes;
    return {storage_.get() + size_ - bytes, bytes};
  }
  void overwrite_u32(size_t position, uint32_t value) { store_u32(&storage_[position], value); }

  // Goes back to an earlier size(), dropping the bulk items beyond it.
  void truncate(size_t size);
  // Also lets go of storage that only an unusually large message needed.
  void clear();

  size_t size() const { return size_; }
  Bytes xdr() const { return {storage_.get(), size_}; }
  Message message() const { return {xdr(), bulk_}; }

 private:
  void grow(size_t more_bytes);

  std::unique_ptr<std::byte[]> storage_;
  size_t size_ = 0;
  size_t capacity_ = 0;
  std::vector<Bulk> bulk_;
};

}  // namespace rpc
