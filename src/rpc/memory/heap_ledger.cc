#include "rpc/memory/heap_ledger.h"

namespace rpc {
namespace {

// In the last quarter, an address may hold one such part of what is still free.
constexpr size_t kPartsOfScarceHeap = 64;

}  // namespace

bool HeapCharge::resize(size_t bytes) {
  if (bytes < bytes_) {
    account_->refund(bytes_ - bytes);
  } else if (bytes > bytes_ && account_->add(bytes - bytes_, account_->limit_bytes_) !=
                                   HeapAccount::Obstacle::kNone) {
    return false;
  }
  bytes_ = bytes;
  return true;
}

// It has been granted once it is in no list.
struct HeapAccount::Request : io::ListNode {
  explicit Request(size_t wanted_bytes) : bytes(wanted_bytes) {}

  const size_t bytes;
  io::Wakeup wakeup;
};

HeapCharge HeapAccount::try_charge(size_t bytes) {
  if (is_waiting() || add_new(bytes) != Obstacle::kNone) return {};
  return {*this, bytes};
}

io::Task<HeapCharge> HeapAccount::charge(size_t bytes, Cancellation& cancellation) {
  Request request(bytes);
  const io::Condition::Subscription subscription(cancellation.changed, request.wakeup);
  std::unique_lock lock(ledger_.mutex_);
  requests_.push_back(request);
  has_requests_ = true;
  ledger_.grant_all_that_fit(*this);
  while (request.linked() && !cancellation.cancelled) {
    lock.unlock();
    co_await request.wakeup.wait();
    lock.lock();
  }
  const bool granted = !request.linked();
  if (!granted) {
    request.unlink();
    ledger_.grant_all_that_fit(*this);
  }
  lock.unlock();
  HeapCharge result = granted ? HeapCharge(*this, bytes) : HeapCharge();
  if (cancellation.cancelled) co_return HeapCharge();
  co_return std::move(result);
}

// The address is charged first, so one that is at its limit never disturbs the ledger.
HeapAccount::Obstacle HeapAccount::add(size_t bytes, size_t limit_bytes) {
  size_t own = held_bytes_.load();
  do {
    if (own > 0 && own + bytes > limit_bytes) return Obstacle::kOwnLimit;
  } while (!held_bytes_.compare_exchange_weak(own, own + bytes));

  const size_t most = ledger_.limit_bytes_;
  size_t all = ledger_.held_bytes_.load();
  do {
    const bool is_full = all + bytes > most;
    const bool takes_scarce =
        all + bytes > most / 4 * 3 && own > 0 && own + bytes > (most - all) / kPartsOfScarceHeap;
    if (is_full || takes_scarce) {
      held_bytes_ -= bytes;
      return takes_scarce ? Obstacle::kScarcity : Obstacle::kFullLedger;
    }
  } while (!ledger_.held_bytes_.compare_exchange_weak(all, all + bytes));
  return Obstacle::kNone;
}

void HeapAccount::refund(size_t bytes) {
  held_bytes_ -= bytes;
  ledger_.held_bytes_ -= bytes;
  if (!has_requests_ && ledger_.listed_accounts_ == 0) return;
  const std::lock_guard lock(ledger_.mutex_);
  ledger_.grant_all_that_fit(*this);
}

// Leaves the account in the list that its first request now calls for, if any.
HeapAccount::Obstacle HeapLedger::grant_first(HeapAccount& account) {
  using Obstacle = HeapAccount::Obstacle;
  // Counted before the attempt, so that a refund which comes just after it is not missed.
  if (!account.linked()) ++listed_accounts_;
  Obstacle obstacle = Obstacle::kOwnLimit;
  if (!account.requests_.empty()) obstacle = account.add_new(account.requests_.front().bytes);
  if (obstacle == Obstacle::kNone) account.requests_.pop_front()->wakeup.notify();
  account.has_requests_ = !account.requests_.empty();

  if (account.requests_.empty() || obstacle == Obstacle::kOwnLimit) {
    account.unlink();
    --listed_accounts_;
  } else if (obstacle == Obstacle::kScarcity) {
    awaiting_plenty_.push_back(account);
  } else if (obstacle == Obstacle::kNone || awaiting_room_.empty() ||
             &awaiting_room_.front() != &account) {
    awaiting_room_.push_back(account);
  }
  return obstacle;
}

// It stops at the first account that finds no room, so the cost follows what is granted.
void HeapLedger::grant_all_that_fit(HeapAccount& changed) {
  using Obstacle = HeapAccount::Obstacle;
  const auto serve_those_awaiting_room = [this] {
    while (!awaiting_room_.empty()) {
      if (grant_first(awaiting_room_.front()) == Obstacle::kFullLedger) return;
    }
  };
  serve_those_awaiting_room();  // First, or an address could live on its own refunds.
  grant_first(changed);
  while (!awaiting_plenty_.empty()) {
    if (grant_first(awaiting_plenty_.front()) == Obstacle::kScarcity) break;
  }
  serve_those_awaiting_room();
}

}  // namespace rpc
