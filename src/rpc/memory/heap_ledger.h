// The heap memory that calls hold: for each client address, and for the whole process.
#pragma once

#include <atomic>
#include <mutex>
#include <utility>

#include "rpc/memory/cancellation.h"

namespace rpc {

class HeapAccount;
class HeapLedger;

// Bytes that count against an account until this is destroyed. The account must outlive it.
class HeapCharge {
 public:
  HeapCharge() = default;
  HeapCharge(HeapCharge&& other) noexcept
      : account_(std::exchange(other.account_, nullptr)), bytes_(std::exchange(other.bytes_, 0)) {}
  HeapCharge& operator=(HeapCharge&& other) noexcept {
    HeapCharge previous(std::move(other));
    std::swap(account_, previous.account_);
    std::swap(bytes_, previous.bytes_);
    return *this;
  }
  ~HeapCharge() {
    if (account_ != nullptr) resize(0);
  }

  explicit operator bool() const { return account_ != nullptr; }
  size_t bytes() const { return bytes_; }

  // Never waits. False, with nothing changed, if it is to grow and there is no room.
  bool resize(size_t bytes);

 private:
  friend class HeapAccount;
  HeapCharge(HeapAccount& account, size_t bytes) : account_(&account), bytes_(bytes) {}

  HeapAccount* account_ = nullptr;
  size_t bytes_ = 0;
};

// One address's part of a ledger. New charges stop at three quarters of its limit, which leaves
// room for those that must grow. Thread-safe.
class HeapAccount : public io::ListNode {
 public:
  HeapAccount(HeapLedger& ledger, size_t limit_bytes)
      : ledger_(ledger), limit_bytes_(limit_bytes) {}

  // Empty if it would have to wait.
  HeapCharge try_charge(size_t bytes);
  // First come, first served. Empty if it was cancelled.
  io::Task<HeapCharge> charge(size_t bytes, Cancellation& cancellation);

  bool is_waiting() const { return has_requests_.load(std::memory_order_relaxed); }

 private:
  friend class HeapCharge;
  friend class HeapLedger;
  struct Request;
  enum class Obstacle { kNone, kOwnLimit, kScarcity, kFullLedger };

  Obstacle add(size_t bytes, size_t limit_bytes);
  Obstacle add_new(size_t bytes) { return add(bytes, limit_bytes_ / 4 * 3); }
  void refund(size_t bytes);

  HeapLedger& ledger_;
  const size_t limit_bytes_;
  std::atomic<size_t> held_bytes_ = 0;
  std::atomic<bool> has_requests_ = false;
  io::List<Request> requests_;  // Under the ledger's mutex, as is the account's place in a list.
};

// The last quarter is for addresses that hold little, so a few that read nothing delay nobody else.
// Addresses that wait for the ledger take turns.
//
// Threads: any. A charge and a refund take no lock unless somebody waits for them.
// Ownership: it must outlive its accounts.
class HeapLedger {
 public:
  explicit HeapLedger(size_t limit_bytes) : limit_bytes_(limit_bytes) {}

  size_t held_bytes() const { return held_bytes_; }
  // Those that wait see it at the next refund.
  void set_limit(size_t bytes) { limit_bytes_ = bytes; }

 private:
  friend class HeapAccount;

  // These two need the mutex.
  HeapAccount::Obstacle grant_first(HeapAccount& account);
  void grant_all_that_fit(HeapAccount& changed);

  std::atomic<size_t> limit_bytes_;
  std::atomic<size_t> held_bytes_ = 0;
  std::atomic<size_t> listed_accounts_ = 0;
  std::mutex mutex_;
  io::List<HeapAccount> awaiting_room_;
  io::List<HeapAccount> awaiting_plenty_;  // They hold too much to share the last quarter.
};

}  // namespace rpc
