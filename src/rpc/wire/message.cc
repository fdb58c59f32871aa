#include "rpc/wire/message.h"

namespace rpc {

void BulkList::extend(rdmapool::Slice&& slice) {
  const bool slices_move = slices_.size() == slices_.capacity();
  slices_.push_back(std::move(slice));
  Bulk& last = items_.back();
  last.bytes += slices_.back().size();
  last.slices = std::span(slices_).last(last.slices.size() + 1);
  if (!slices_move) return;
  size_t first = 0;
  for (Bulk& item : items_) {
    item.slices = std::span(slices_).subspan(first, item.slices.size());
    first += item.slices.size();
  }
}

void BulkList::drop_beyond(size_t position) {
  while (!items_.empty() && items_.back().position > position) {
    slices_.resize(slices_.size() - items_.back().slices.size());
    items_.pop_back();
  }
}

size_t Message::whole_size() const {
  size_t size = xdr.size() - replaced_bytes + new_start.size();
  for (const Bulk& item : bulk) size += padded(item.bytes);
  return size;
}

void Message::append_to(std::vector<std::byte>& whole) const {
  for_each_run([&](Bytes run, const rdmapool::Slice*) {
    whole.insert(whole.end(), run.begin(), run.end());
  });
}

std::vector<std::byte> Message::flatten() const {
  std::vector<std::byte> whole;
  whole.reserve(whole_size());
  append_to(whole);
  return whole;
}

}  // namespace rpc
