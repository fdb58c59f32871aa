// An RPC message: a stream of XDR, with bulk data beside it so that the data is never copied.
#pragma once

#include <rdmapool/slice.h>

#include <span>
#include <vector>

namespace rpc {

using Bytes = std::span<const std::byte>;

constexpr size_t padding_of(size_t bytes) { return -bytes & 3; }
constexpr size_t padded(size_t bytes) { return bytes + padding_of(bytes); }

// A megabyte of payload, and room for any headers around it.
inline constexpr size_t kMaxMessageBytes = (1 << 20) + (16 << 10);

// `whole` must have that range.
inline rdmapool::Slice part_of(const rdmapool::Slice& whole, size_t offset, size_t bytes) {
  return *whole.subslice(offset, bytes);
}

// Only items that the protocol names may travel in an RDMA chunk of their own (RFC 8166, 6.1).
enum class MayUseChunk : bool { kNo, kYes };

// Registered bytes that belong at `position` of a stream which leaves them, and their padding, out.
struct Bulk {
  size_t position = 0;
  std::span<const rdmapool::Slice> slices;
  size_t bytes = 0;  // Of all the slices.
  MayUseChunk may_use_chunk = MayUseChunk::kNo;
};

// Bulk items in order of position. It holds their slices, and keeps its storage when cleared.
class BulkList {
 public:
  BulkList() = default;
  BulkList(BulkList&&) = default;
  BulkList& operator=(BulkList&&) = default;

  // Begins an empty item.
  void add(size_t position, MayUseChunk may_use_chunk) {
    items_.push_back({.position = position, .may_use_chunk = may_use_chunk});
  }
  // Appends to the last item.
  void extend(rdmapool::Slice&& slice);

  void drop_beyond(size_t position);
  void clear() {
    items_.clear();
    slices_.clear();
  }

  // Valid until the next change.
  std::span<const Bulk> items() const { return items_; }

 private:
  std::vector<Bulk> items_;
  std::vector<rdmapool::Slice> slices_;
};

// A view of one message.
struct Message {
  Bytes xdr;
  std::span<const Bulk> bulk;
  // The message starts with `new_start` in place of this much of `xdr`, which has no item inside.
  size_t replaced_bytes = 0;
  Bytes new_start;

  // The same message with another header, or with none.
  Message with_start_replaced(size_t bytes, Bytes replacement = {}) const {
    return {xdr, bulk, bytes, replacement};
  }

  // Its size with every item and its padding in place.
  size_t whole_size() const;

  // Calls `visit` with each non-empty run of the whole message, padding included, in order, and
  // with the slice that the run lies in. That is `xdr_memory` for runs of `xdr`, and may be null.
  template <class Visit>
  void for_each_run(Visit&& visit, const rdmapool::Slice* xdr_memory = nullptr) const {
    static constexpr std::byte kZeros[3] = {};
    const auto offer = [&](Bytes run, const rdmapool::Slice* memory) {
      if (!run.empty()) visit(run, memory);
    };
    offer(new_start, nullptr);
    size_t done = replaced_bytes;
    for (const Bulk& item : bulk) {
      offer(xdr.subspan(done, item.position - done), xdr_memory);
      for (const rdmapool::Slice& slice : item.slices) offer(slice.bytes(), &slice);
      offer(Bytes(kZeros, padding_of(item.bytes)), nullptr);
      done = item.position;
    }
    offer(xdr.subspan(done), xdr_memory);
  }

  void append_to(std::vector<std::byte>& whole) const;
  std::vector<std::byte> flatten() const;
};

// Where the client can take a reply. Only RDMA sets limits.
struct ReplyRoom {
  // The size of each write chunk offered. Items that may use a chunk go to these in order; 0 asks
  // for that item in the stream.
  std::vector<size_t> write_chunk_bytes;
  // The most for the rest of the message.
  size_t stream_bytes = kMaxMessageBytes;
};

}  // namespace rpc
