// Rules that a reload replaces while workers apply them.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "io/loop.h"

namespace nfs::access {

template <class Rules>
class WorkerCopy;

// Thread-safe. It must outlive its WorkerCopy objects.
template <class Rules>
class Reloadable {
 public:
  Reloadable() : Reloadable(Rules()) {}
  explicit Reloadable(Rules rules) : rules_(std::make_shared<const Rules>(std::move(rules))) {}

  // Calls that start afterwards see the new rules.
  void replace(Rules rules) {
    auto shared = std::make_shared<const Rules>(std::move(rules));
    const std::lock_guard lock(mutex_);
    std::swap(rules_, shared);  // The old ones are destroyed outside the lock.
    ++edition_;
    for (WorkerCopy<Rules>& copy : copies_) copy.loop_.post(copy.refresh_);
  }

  uint64_t edition() const { return edition_.load(); }

  std::shared_ptr<const Rules> current() const {
    const std::lock_guard lock(mutex_);
    return rules_;
  }

  // Gives what `question` answers of the present rules. It runs under a lock, so keep it brief.
  template <class Question>
  auto ask(const Question& question) const {
    const std::lock_guard lock(mutex_);
    return question(*rules_);
  }

 private:
  friend class WorkerCopy<Rules>;

  mutable std::mutex mutex_;
  std::shared_ptr<const Rules> rules_;
  io::List<WorkerCopy<Rules>> copies_;
  std::atomic<uint64_t> edition_ = 1;
};

// One worker's own pointer to the rules, so that its calls share no lock or reference count with
// other workers.
//
// Threads: create, use and destroy it on one loop.
template <class Rules>
class WorkerCopy final : public io::ListNode {
 public:
  explicit WorkerCopy(Reloadable<Rules>& source) : source_(source) {
    const std::lock_guard lock(source_.mutex_);
    source_.copies_.push_back(*this);
  }

  ~WorkerCopy() {
    const std::lock_guard lock(source_.mutex_);
    unlink();
    loop_.retract(refresh_);
  }

  // The present rules. Copy the pointer to keep them across a co_await, or another call of this.
  const std::shared_ptr<const Rules>& current() {
    if (const uint64_t edition = source_.edition_.load(); edition != edition_) {
      const auto counted_here = std::make_shared<std::shared_ptr<const Rules>>(source_.current());
      rules_ = std::shared_ptr<const Rules>(counted_here, counted_here->get());
      edition_ = edition;
    }
    return rules_;
  }

 private:
  friend class Reloadable<Rules>;

  Reloadable<Rules>& source_;
  std::shared_ptr<const Rules> rules_;
  uint64_t edition_ = 0;
  io::Loop& loop_ = io::Loop::current();
  // An idle worker must let go of old rules too: a withdrawn export keeps its file system busy.
  io::Callback refresh_{[this] { current(); }};
};

}  // namespace nfs::access
