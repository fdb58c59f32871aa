// Recent answers of something that may block, such as the system's user database.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "io/blocking_pool.h"
#include "io/waiter_queue.h"

namespace io {

// When it is full, the key that came first goes. `Value` has a bytes(), for what it holds on the
// heap, and a key is counted as kEntryBytes.
//
// Threads: any.
// Ownership: it must outlive the tasks that fetch.
template <class Key, class Value>
class LookUpCache {
 public:
  static constexpr size_t kEntryBytes = 1024;

  using Answer = std::shared_ptr<const Value>;
  // It may block. Null if it fails, which keeps the earlier answer in use.
  using LookUp = std::function<Answer(const Key&)>;

  LookUpCache(LookUp look_up, size_t max_bytes, Duration lifetime)
      : look_up_(std::move(look_up)), max_bytes_(max_bytes), lifetime_(lifetime) {}

  // Never blocks. Null if fetch() is due.
  template <class KeyView>
  Answer find(const KeyView& key, Clock::time_point now) {
    const std::lock_guard lock(mutex_);
    const auto known = known_.find(key);
    if (known == known_.end()) return nullptr;
    if (now < known->second.expiry) return known->second.answer;
    // One caller asks again, and the others go on meanwhile with the old answer.
    known->second.expiry = now + lifetime_;
    return nullptr;
  }

  // Tasks that want one key share one look-up. Null if it fails and has never answered.
  Task<Answer> fetch(Key key, BlockingPool& threads) {
    Waiter<Answer> waiter(mutex_);
    if (join(key, waiter)) {
      auto ask = [&] { finish(key, look_up_(key)); };
      co_await offload(threads, ask);
    }
    co_await waiter.wait();
    co_return waiter.take_answer().value_or(nullptr);
  }

 private:
  struct Known {
    Answer answer;
    Clock::time_point expiry;
  };

  // True if `waiter` is to run the look-up.
  bool join(const Key& key, Waiter<Answer>& waiter) {
    const std::lock_guard lock(mutex_);
    const auto [running, is_new] = running_.try_emplace(key);
    running->second.push(waiter);
    return is_new;
  }

  void finish(const Key& key, Answer answer) {
    const std::lock_guard lock(mutex_);
    if (answer) {
      keep(key, answer);
    } else if (const auto known = known_.find(key); known != known_.end()) {
      answer = known->second.answer;
    }
    running_[key].answer_all(answer);
    running_.erase(key);
  }

  void keep(const Key& key, const Answer& answer) {
    const auto [known, is_new] = known_.try_emplace(key);
    if (is_new) arrivals_.push_back(known);
    if (!is_new) bytes_ -= kEntryBytes + known->second.answer->bytes();
    known->second = {answer, Clock::now() + lifetime_};
    bytes_ += kEntryBytes + answer->bytes();
    while (bytes_ > max_bytes_) {
      bytes_ -= kEntryBytes + arrivals_.front()->second.answer->bytes();
      known_.erase(arrivals_.front());
      arrivals_.pop_front();
    }
  }

  using Table = std::map<Key, Known, std::less<>>;

  const LookUp look_up_;
  const size_t max_bytes_;
  const Duration lifetime_;
  std::mutex mutex_;
  Table known_;
  std::deque<typename Table::iterator> arrivals_;
  size_t bytes_ = 0;
  std::map<Key, WaiterQueue<Answer>> running_;
};

}  // namespace io
