#include "nfs/proxy/read_cache/eviction_order.h"

#include <algorithm>

namespace nfs::proxy {
namespace {

constexpr size_t kPassingPart = 8;
constexpr size_t kBytesForEachTrace = 16 << 10;
constexpr size_t kFewestTraces = 4096;
constexpr size_t kMostTraces = 1 << 20;
constexpr auto kPressureMemory = std::chrono::seconds(10);

}  // namespace

size_t EvictionOrder::trace_bytes(size_t capacity_bytes) {
  return std::clamp(capacity_bytes / kBytesForEachTrace, kFewestTraces, kMostTraces) *
         sizeof(Trace);
}

void EvictionOrder::set_capacity(size_t bytes) {
  if (bytes == capacity_bytes_) return;
  capacity_bytes_ = bytes;
  traces_ = std::vector<Trace>(trace_bytes(bytes) / sizeof(Trace));
}

bool EvictionOrder::add(Block& block) {
  const Trace& trace = traces_[block.identity % traces_.size()];
  const bool is_back = trace.identity == block.identity;
  const bool beats_oldest =
      is_back && !protected_.empty() && trace.last_use > protected_.front().last_use;
  block.is_protected = beats_oldest || has_free_protected_room(block);
  block.last_use = ++uses_;
  (block.is_protected ? protected_ : passing_).push_back(block);
  (block.is_protected ? protected_bytes_ : passing_bytes_) += block.charged_bytes;
  return is_back;
}

bool EvictionOrder::has_free_protected_room(const Block& block) const {
  const bool is_under_pressure = io::Clock::now() < last_pressure_ + kPressureMemory;
  const size_t room_bytes = is_under_pressure ? held_bytes() : capacity_bytes_;
  return protected_bytes_ + block.charged_bytes <= room_bytes - room_bytes / kPassingPart;
}

void EvictionOrder::use(Block& block) {
  block.last_use = ++uses_;
  if (block.is_protected) protected_.push_back(block);
}

void EvictionOrder::remove(Block& block) {
  block.unlink();
  (block.is_protected ? protected_bytes_ : passing_bytes_) -= block.charged_bytes;
}

EvictionOrder::Block* EvictionOrder::choose_victim() {
  if (held_bytes() == 0) return nullptr;
  const bool takes_passing = passing_bytes_ > held_bytes() / kPassingPart;
  Block& victim = takes_passing ? passing_.front() : protected_.front();
  traces_[victim.identity % traces_.size()] = {victim.identity, victim.last_use};
  return &victim;
}

}  // namespace nfs::proxy
