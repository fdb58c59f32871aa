#include "rpc/wire/xdr.h"

#include <algorithm>

namespace rpc {
namespace {

constexpr size_t kFirstWriterBytes = 512;

std::vector<std::unique_ptr<std::byte[]>>& spare_blocks() {
  thread_local std::vector<std::unique_ptr<std::byte[]>> blocks;
  return blocks;
}

}  // namespace

Bytes XdrReader::opaque(size_t max_bytes) {
  const size_t bytes = u32();
  if (bytes > max_bytes) fail();
  if (!ok_) return {};
  if (bulk_.empty() || bulk_.front().position != position_) return fixed(bytes);

  // A read chunk may or may not include the padding (RFC 8166, 3.4.5.2).
  const Bulk& item = bulk_.front();
  bulk_ = bulk_.subspan(1);
  if (item.slices.size() != 1 || item.bytes < bytes || item.bytes > padded(bytes)) fail();
  return ok_ ? item.slices.front().bytes().first(bytes) : Bytes();
}

void XdrWriter::fixed(Bytes bytes) {
  const std::span<std::byte> room = extend(padded(bytes.size()));
  std::fill(std::copy(bytes.begin(), bytes.end(), room.begin()), room.end(), std::byte{0});
}

void XdrWriter::bulk_opaque(std::span<const rdmapool::Slice> data) {
  u32(0);
  bulk_.add(size_, MayUseChunk::kYes);
  for (const rdmapool::Slice& slice : data) bulk_.extend(rdmapool::Slice(slice));
  overwrite_u32(size_ - 4, static_cast<uint32_t>(bulk_.items().back().bytes));
}

void XdrWriter::truncate(size_t size) {
  size_ = std::min(size_, size);
  bulk_.drop_beyond(size_);
}

void XdrWriter::clear() {
  size_ = 0;
  bulk_.clear();
  if (storage_.capacity <= kKeptWriterBytes) return;
  if (storage_.capacity == kSharedBlockBytes && spare_blocks().size() < kMaxSpareBlocks) {
    spare_blocks().push_back(std::move(storage_.bytes));
  }
  storage_ = std::exchange(set_aside_, {});
}

void XdrWriter::grow(size_t more_bytes) {
  const size_t needed = size_ + more_bytes;
  Storage larger{.capacity = std::max({kFirstWriterBytes, 2 * storage_.capacity, needed})};
  if (larger.capacity > kKeptWriterBytes) {
    larger.capacity = std::max(larger.capacity, kSharedBlockBytes);
  }
  if (larger.capacity == kSharedBlockBytes && !spare_blocks().empty()) {
    larger.bytes = std::move(spare_blocks().back());
    spare_blocks().pop_back();
  } else {
    larger.bytes = std::make_unique_for_overwrite<std::byte[]>(larger.capacity);
  }
  std::copy_n(storage_.bytes.get(), size_, larger.bytes.get());
  if (storage_.capacity <= kKeptWriterBytes && larger.capacity > kKeptWriterBytes) {
    set_aside_ = std::move(storage_);
  }
  storage_ = std::move(larger);
}

}  // namespace rpc
