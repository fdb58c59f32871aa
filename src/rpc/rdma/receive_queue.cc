#include "rpc/rdma/receive_queue.h"

#include "io/log.h"

namespace rpc::rdma {
namespace {

constexpr auto kRefusedReceiveDelay = std::chrono::milliseconds(100);
constexpr unsigned kSetShift = 32;
constexpr size_t kChainReceives = 32;

uint64_t receive_id(size_t set, uint32_t buffer) {
  return kReceiveIdFlag | uint64_t{set} << kSetShift | buffer;
}
size_t set_of(uint64_t id) { return (id & ~kReceiveIdFlag) >> kSetShift; }

}  // namespace

void ReceiveQueue::Received::release() {
  bytes_ = {};
  if (lender_ == nullptr) return;
  --lender_->sets_[set_of(id_)].lent;
  std::exchange(lender_, nullptr)->repost(id_);
}

ReceiveQueue::ReceiveQueue(std::unique_ptr<ReceiveTarget> shared, const Memory& memory,
                           uint32_t buffer_bytes, rdmapool::DeviceId device)
    : memory_(memory),
      buffer_bytes_(buffer_bytes),
      device_(device),
      shared_(std::move(shared)),
      target_(shared_.get()),
      post_job_([this] { post_waiting(); }),
      retry_timer_([this] { post_waiting(); }) {}

void ReceiveQueue::attach(ReceiveTarget& link, uint32_t depth) {
  target_ = &link;
  sets_[0].count = std::min(sets_[0].count, depth);
  post_set(0);
}

void ReceiveQueue::detach() {
  if (!shared_) target_ = nullptr;
}

void ReceiveQueue::unclaim_set() {
  --claims_;
  post_waiting();
}

bool ReceiveQueue::claim_set() {
  if (claims_ + 1 == sets_.size()) return false;
  restore(sets_[++claims_]);
  post_waiting();
  return true;
}

size_t ReceiveQueue::first_missing_set() const {
  size_t index = 0;
  while (index < sets_.size() && sets_[index].memory) ++index;
  return index;
}

void ReceiveQueue::add_set(QueueMemory memory) {
  if (!lacks_a_set()) return;
  const size_t index = first_missing_set();
  sets_[index].count = static_cast<uint32_t>(memory.buffer().size() / buffer_bytes_);
  sets_[index].memory.emplace(std::move(memory));
  if (shared_) post_set(index);
}

void ReceiveQueue::post_set(size_t index) {
  for (uint32_t buffer = sets_[index].count; buffer-- > 0;) {
    unposted_.push_back(receive_id(index, buffer));
  }
  depth_ += sets_[index].count;
  post_waiting();
}

void ReceiveQueue::take(uint64_t id, uint32_t bytes, Received& into) {
  const Bytes message(data_of(id), std::min(bytes, buffer_bytes_));
  if (Set& set = sets_[set_of(id)]; set.lent < set.count / 2) {
    ++set.lent;
    into.bytes_ = message;
    into.lender_ = this;
    into.id_ = id;
  } else {
    into.copy_.assign(message.begin(), message.end());
    into.bytes_ = into.copy_;
    repost(id);
  }
}

// A client that finds no receive tries again, but one that finds no room cannot connect.
bool ReceiveQueue::wants(size_t set) const {
  return set <= claims_ && (set <= 1 || !memory_.queues_are_scarce());
}

// Once a connection has brought a full set, no grant relies on the first one.
size_t ReceiveQueue::spare_buffers() const {
  return claims_ > 0 && sets_[1].memory && sets_[1].set_aside.empty() ? sets_[0].count / 2 : 0;
}

void ReceiveQueue::repost(uint64_t id) {
  Set& set = sets_[set_of(id)];
  if (wants(set_of(id))) {
    if (!set.set_aside.empty()) restore(set);
    unposted_.push_back(id);
    if (unposted_.size() >= spare_buffers()) io::Loop::current().defer(post_job_);
    return;
  }
  --depth_;
  set.set_aside.push_back(id);
  if (set.set_aside.size() < set.count) return;
  set.set_aside.clear();
  set.memory.reset();
}

void ReceiveQueue::restore(Set& set) {
  depth_ += static_cast<uint32_t>(set.set_aside.size());
  unposted_.insert(unposted_.end(), set.set_aside.begin(), set.set_aside.end());
  set.set_aside.clear();
}

// One that the device refuses is offered again with the next, or after a while.
void ReceiveQueue::post_waiting() {
  post_job_.unlink();
  while (target_ != nullptr && !unposted_.empty()) {
    std::array<ibv_recv_wr, kChainReceives> chain;
    std::array<ibv_sge, kChainReceives> memory;
    const size_t count = std::min(unposted_.size(), kChainReceives);
    for (size_t i = 0; i < count; ++i) {
      const uint64_t id = unposted_[unposted_.size() - 1 - i];
      memory[i] = {reinterpret_cast<uintptr_t>(data_of(id)), buffer_bytes_,
                   raw(sets_[set_of(id)].memory->buffer().lkey(device_))};
      chain[i] = {id, i + 1 < count ? &chain[i + 1] : nullptr, &memory[i], 1};
    }
    ibv_recv_wr* refused = chain.data();
    const PostStatus posted = target_->post_receives(*refused, refused);
    if (refused == nullptr) refused = chain.data();
    unposted_.resize(unposted_.size() - (posted ? count : refused - chain.data()));
    if (posted) continue;
    io::log(io::LogLevel::kWarning, "an RDMA device refused a receive: {}; trying again",
            posted.describe());
    return retry_timer_.start(kRefusedReceiveDelay);
  }
}

std::byte* ReceiveQueue::data_of(uint64_t id) {
  return sets_[set_of(id)].memory->buffer().data() +
         size_t{static_cast<uint32_t>(id)} * buffer_bytes_;
}

}  // namespace rpc::rdma
