#include "rpc/rdma/receive_share.h"

namespace rpc::rdma {
namespace {

// A loop's first connections bring their sets at once, and so start with all their credits.
constexpr long kFirstConnections = 4;

}  // namespace

bool shares_receives(const Settings& settings, const DeviceTraits& device) {
  return settings.shared_receive_queue && !device.is_iwarp &&
         settings.shared_receive_depth() <=
             std::min(device.max_shared_depth, device.max_completions / 2);
}

ReceiveShare::ReceiveShare(Link& link, const Settings& settings, Memory& memory,
                           SharedReceives& shared)
    : settings_(settings), memory_(memory) {
  const DeviceTraits& device = link.request().device;
  if (shares_receives(settings, device)) queue_ = join(link, shared);
  if (queue_) return;
  queue_ = std::make_shared<ReceiveQueue>(nullptr, memory, settings.inline_bytes, device.keys);
}

ReceiveShare::~ReceiveShare() {
  if (has_claim_) queue_->unclaim_set();
}

// The oldest queue that has a place, so that the newer ones empty; else a new one; else the one
// with the fewest connections.
std::shared_ptr<ReceiveQueue> ReceiveShare::join(Link& link, SharedReceives& shared) {
  std::erase_if(shared, [](const auto& queue) { return queue.expired(); });
  is_among_first_ =
      shared.empty() || (shared.size() == 1 && shared.front().use_count() < kFirstConnections);
  for (const auto& queue : shared) {
    if (queue.use_count() < Settings::kSharersOfQueue) return queue.lock();
  }
  if (shared.empty() || can_spare_a_set()) {
    if (auto target = link.make_shared_queue(settings_.shared_receive_depth())) {
      auto queue = std::make_shared<ReceiveQueue>(
          std::move(target), memory_, settings_.inline_bytes, link.request().device.keys);
      shared.push_back(queue);
      return queue;
    }
  }
  const auto emptiest = std::min_element(shared.begin(), shared.end(), [](auto& one, auto& other) {
    return one.use_count() < other.use_count();
  });
  return emptiest != shared.end() ? emptiest->lock() : nullptr;
}

io::Task<io::Result<void>> ReceiveShare::provide(Cancellation& cancellation) {
  if (queue_->depth() == 0) {
    const bool full = queue_->shared_target() == nullptr && can_spare_a_set();
    const size_t bytes = full ? settings_.receive_set_bytes() : settings_.frugal_receive_bytes();
    auto added = co_await add_set(bytes, cancellation);
    if (!added) co_return added;
  }
  if (is_among_first_ && can_grow()) co_await grow(cancellation);
  co_return io::Result<void>();
}

io::Task<> ReceiveShare::grow(Cancellation& cancellation) {
  has_claim_ = has_claim_ || queue_->claim_set();
  if (!queue_->lacks_a_set()) co_return;
  is_growing_ = true;
  // Without it the connection only has fewer credits, and asks again when it is next busy.
  [[maybe_unused]] const auto added = co_await add_set(settings_.receive_set_bytes(), cancellation);
  is_growing_ = false;
}

io::Task<io::Result<void>> ReceiveShare::add_set(size_t bytes, Cancellation& cancellation) {
  auto set = co_await memory_.acquire_queue(bytes, cancellation);
  if (!set) co_return set.error();
  queue_->add_set(std::move(*set));
  co_return io::Result<void>();
}

}  // namespace rpc::rdma
