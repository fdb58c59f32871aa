#include "rpc/rdma/receive_queue.h"

namespace rpc::rdma {

void ReceiveQueue::Received::release() {
  bytes_ = {};
  if (lender_ == nullptr) return;
  --lender_->lent_;
  std::exchange(lender_, nullptr)->repost(id_);
}

ReceiveQueue::ReceiveQueue(std::unique_ptr<ReceiveTarget> shared, uint32_t capacity,
                           uint32_t buffer_bytes, rdmapool::DeviceId device)
    : capacity_(capacity),
      buffer_bytes_(buffer_bytes),
      device_(device),
      shared_(std::move(shared)),
      target_(shared_.get()) {}

void ReceiveQueue::attach(ReceiveTarget* link) {
  if (!shared_) target_ = link;
}

bool ReceiveQueue::add(QueueMemory memory) {
  const rdmapool::Buffer& block = memory_.emplace_back(std::move(memory)).buffer();
  for (size_t offset = 0; offset + buffer_bytes_ <= block.size() && depth() < capacity_;
       offset += buffer_bytes_) {
    buffers_.push_back({block.data() + offset, block.lkey(device_)});
    repost(kReceiveIdFlag | (depth() - 1));
  }
  return unposted_.empty();
}

void ReceiveQueue::take(uint64_t id, uint32_t bytes, Received& into) {
  const Bytes message(buffers_[id & ~kReceiveIdFlag].data, std::min(bytes, buffer_bytes_));
  if (lent_ < depth() / 2) {
    ++lent_;
    into.bytes_ = message;
    into.lender_ = this;
    into.id_ = id;
  } else {
    into.copy_.assign(message.begin(), message.end());
    into.bytes_ = into.copy_;
    repost(id);
  }
}

void ReceiveQueue::repost(uint64_t id) {
  // One that the device refuses is offered again with the next.
  unposted_.push_back(id);
  while (!unposted_.empty() && post(unposted_.back())) unposted_.pop_back();
}

bool ReceiveQueue::post(uint64_t id) {
  const Buffer& buffer = buffers_[id & ~kReceiveIdFlag];
  const ibv_sge memory{reinterpret_cast<uintptr_t>(buffer.data), buffer_bytes_, raw(buffer.key)};
  return target_ != nullptr && target_->post_receive(id, memory);
}

}  // namespace rpc::rdma
