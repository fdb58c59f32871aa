#include "rpc/wire/xdr.h"

#include <algorithm>

namespace rpc {
namespace {

constexpr size_t kFirstWriterBytes = 512;
constexpr size_t kKeptWriterBytes = 8 << 10;

}  // namespace

size_t Message::whole_size() const {
  size_t size = xdr.size();
  for (const Bulk& item : bulk) size += padded(item.data.size());
  return size;
}

std::vector<std::byte> Message::flatten() const {
  std::vector<std::byte> whole;
  whole.reserve(whole_size());
  for_each_piece([&](Bytes piece) { whole.insert(whole.end(), piece.begin(), piece.end()); });
  return whole;
}

Bytes XdrReader::opaque(size_t max_bytes) {
  const size_t bytes = u32();
  if (bytes > max_bytes) fail();
  if (!ok_) return {};
  if (bulk_.empty() || bulk_.front().position != position_) return fixed(bytes);

  // A read chunk may or may not include the padding (RFC 8166, 3.4.5.2).
  const Bytes data = bulk_.front().data;
  bulk_ = bulk_.subspan(1);
  if (data.size() < bytes || data.size() > padded(bytes)) fail();
  return ok_ ? data.first(bytes) : Bytes();
}

void XdrWriter::fixed(Bytes bytes) {
  const std::span<std::byte> room = extend(padded(bytes.size()));
  std::fill(std::copy(bytes.begin(), bytes.end(), room.begin()), room.end(), std::byte{0});
}

void XdrWriter::truncate(size_t size) {
  size_ = std::min(size_, size);
  while (!bulk_.empty() && bulk_.back().position > size_) bulk_.pop_back();
}

void XdrWriter::clear() {
  size_ = 0;
  bulk_.clear();
  if (capacity_ > kKeptWriterBytes) {
    storage_.reset();
    capacity_ = 0;
  }
}

void XdrWriter::grow(size_t more_bytes) {
  capacity_ = std::max({kFirstWriterBytes, 2 * capacity_, size_ + more_bytes});
  auto larger = std::make_unique_for_overwrite<std::byte[]>(capacity_);
  std::copy_n(storage_.get(), size_, larger.get());
  storage_ = std::move(larger);
}

}  // namespace rpc
