#include "rpc/dispatch/reply_cache.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <mutex>

#include "io/waiter_queue.h"
#include "rpc/dispatch/service_table.h"

namespace rpc {
namespace {

constexpr size_t kChecksumBytes = 256;
constexpr size_t kUsualReplyBytes = 160;  // Any reply to a WRITE, so that its entry never grows.
constexpr size_t kProcedureGroups = 16;
constexpr size_t kShardsPerGroup = 4;  // So that workers seldom meet on a lock.

struct CallKey {
  io::Host client;
  ServiceId service;
  uint32_t xid;
  Procedure procedure;
  AuthFlavor flavor;
  uint32_t uid;
  size_t argument_bytes;
  size_t checksum;

  bool operator==(const CallKey&) const = default;
  size_t hash() const { return checksum ^ xid; }
};

CallKey key_of(const Call& call) {
  const Bytes arguments = call.message.xdr.subspan(call.header.size);
  const Bytes first = arguments.first(std::min(arguments.size(), kChecksumBytes));
  return {call.connection().peer().host(),
          call.connection().service().id,
          call.header.xid,
          call.header.procedure,
          call.header.flavor,
          call.user ? call.user->uid : UINT32_MAX,
          call.message.whole_size() - call.header.size,
          std::hash<std::string_view>()(as_text(first))};
}

}  // namespace

// In its shard's list of finished or spare entries, or in no list while its call runs.
struct ReplyCache::Entry : io::ListNode {
  CallKey key{};
  Entry* next_in_bucket = nullptr;
  io::Clock::time_point finished;
  std::vector<std::byte> results;
  io::WaiterQueue<> repeats;
};

class ReplyCache::Shard {
 public:
  Shard(size_t capacity, io::Duration lifetime) : capacity_(capacity), lifetime_(lifetime) {}

  // kNothing sets `claimed`, kRunning queues `repeat` if there is one, and kResults extends
  // `reply`.
  Found look_up(const CallKey& key, Entry*& claimed, io::Waiter<>* repeat, XdrWriter& reply) {
    const std::lock_guard lock(mutex_);
    if (buckets_.empty()) buckets_.resize(std::bit_ceil(capacity_));
    Entry* entry = bucket_of(key);
    while (entry != nullptr && entry->key != key) entry = entry->next_in_bucket;

    if (entry != nullptr && !entry->linked()) {
      if (repeat != nullptr) entry->repeats.push(*repeat);
      return Found::kRunning;
    }
    if (entry != nullptr && io::Clock::now() - entry->finished < lifetime_) {
      reply.fixed(entry->results);
      return Found::kResults;
    }
    if (entry != nullptr) forget(*entry);
    claimed = &take_entry();
    claimed->key = key;
    claimed->next_in_bucket = std::exchange(bucket_of(key), claimed);
    return Found::kNothing;
  }

  std::mutex& mutex() { return mutex_; }

  void finish(Entry& entry, const Message* results) {
    if (results != nullptr) {
      entry.finished = io::Clock::now();
      entry.results.clear();
      entry.results.reserve(kUsualReplyBytes);
      results->append_to(entry.results);
    }
    const std::lock_guard lock(mutex_);
    entry.repeats.answer_all();
    if (results != nullptr) {
      finished_.push_back(entry);
    } else {
      forget(entry);
    }
  }

 private:
  Entry*& bucket_of(const CallKey& key) {
    return buckets_[key.hash() / kShardsPerGroup % buckets_.size()];
  }

  void forget(Entry& entry) {
    Entry** link = &bucket_of(entry.key);
    while (*link != &entry) link = &(*link)->next_in_bucket;
    *link = entry.next_in_bucket;
    spare_.push_back(entry);
  }

  // Running calls are never pushed out; the transports bound how many there are.
  Entry& take_entry() {
    if (spare_.empty() && entries_.size() >= capacity_ && !finished_.empty()) {
      forget(finished_.front());
    }
    return spare_.empty() ? entries_.emplace_back() : *spare_.pop_front();
  }

  const size_t capacity_;
  const io::Duration lifetime_;
  std::mutex mutex_;
  std::deque<Entry> entries_;
  std::vector<Entry*> buckets_;
  io::List<Entry> finished_;
  io::List<Entry> spare_;
};

void ReplyCache::Claim::finish(const Message* results) {
  shard_->finish(*std::exchange(entry_, nullptr), results);
}

ReplyCache::ReplyCache(size_t entries_per_procedure, io::Duration lifetime) {
  const size_t capacity = std::max<size_t>(entries_per_procedure / kShardsPerGroup, 1);
  for (size_t i = 0; i < kProcedureGroups * kShardsPerGroup; ++i) {
    shards_.push_back(std::make_unique<Shard>(capacity, lifetime));
  }
}

ReplyCache::~ReplyCache() = default;

io::Task<ReplyCache::Found> ReplyCache::begin(Call& call, Claim& claim) {
  const CallKey key = key_of(call);
  Shard& shard = *shards_[key.procedure.number % kProcedureGroups * kShardsPerGroup +
                          key.hash() % kShardsPerGroup];
  claim.shard_ = &shard;
  Found found = shard.look_up(key, claim.entry_, nullptr, call.reply);
  while (found == Found::kRunning && !call.connection().is_closed()) {
    io::Waiter<> repeat(shard.mutex());
    const io::Condition::Subscription subscription(call.connection().cancellation().changed,
                                                   repeat.wakeup());
    found = shard.look_up(key, claim.entry_, &repeat, call.reply);
    if (found == Found::kRunning) co_await repeat.wait();
  }
  co_return found;
}

}  // namespace rpc
