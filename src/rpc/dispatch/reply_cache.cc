#include "rpc/dispatch/reply_cache.h"

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>

#include "io/waiter_queue.h"
#include "rpc/dispatch/service_table.h"

namespace rpc {
namespace {

constexpr size_t kChecksumBytes = 256;
constexpr size_t kUsualReplyBytes = 160;  // Any reply to a WRITE, so that its entry never grows.
constexpr size_t kProcedureGroups = 16;
constexpr size_t kShardsPerGroup = 4;     // So that workers seldom meet on a lock.
constexpr size_t kMaxSpareEntries = 128;  // In each shard.

struct CallKey {
  io::Host client;
  ServiceId service;
  uint32_t xid;
  Procedure procedure;
  uint64_t sender;
  size_t argument_bytes;
  size_t checksum;

  bool operator==(const CallKey&) const = default;
  size_t hash() const { return checksum ^ xid; }
};

// The flavor and the user. Results that were encrypted never go to a call with less protection.
uint64_t sender_of(const Call& call) {
  if (call.principal) return static_cast<uint64_t>(call.security) << 62 | call.principal.low >> 2;
  return static_cast<uint64_t>(call.header.flavor) << 32 |
         (call.user ? call.user->uid : UINT32_MAX);
}

CallKey key_of(const Call& call) {
  const Bytes arguments = call.message.xdr.subspan(call.header.size);
  const Bytes first = arguments.first(std::min(arguments.size(), kChecksumBytes));
  return {call.connection().peer().host(),
          call.connection().service().id,
          call.header.xid,
          call.header.procedure,
          sender_of(call),
          call.message.whole_size() - call.header.size,
          std::hash<std::string_view>()(as_text(first))};
}

}  // namespace

// In its shard's list of finished or spare entries, or in no list while its call runs.
struct ReplyCache::Entry : io::ListNode {
  Entry() { results.reserve(kUsualReplyBytes); }

  CallKey key{};
  Entry* next_in_bucket = nullptr;
  Entry* next_of_host = nullptr;
  io::Clock::time_point finished;
  std::vector<std::byte> results;
  io::WaiterQueue<> repeats;
};

// Only finished entries count towards its capacity, so a call whose results are not kept pushes
// nothing out. The transports bound how many are running.
class ReplyCache::Shard {
 public:
  // The finished entries of one host, oldest first.
  struct Holder : io::ListNode {
    Entry* oldest = nullptr;
    Entry* newest = nullptr;
    size_t count = 0;
  };

  Shard(size_t capacity, io::Duration lifetime) : capacity_(capacity), lifetime_(lifetime) {}
  ~Shard() {
    spare_.append(finished_);
    while (const Entry* entry = spare_.pop_front()) delete entry;
  }

  // kNothing sets `claimed`, kRunning queues `repeat` if there is one, and kResults extends
  // `reply`.
  Found look_up(const CallKey& key, Entry*& claimed, io::Waiter<>* repeat, XdrWriter& reply) {
    const std::lock_guard lock(mutex_);
    if (buckets_.empty()) {
      buckets_.resize(std::bit_ceil(capacity_));
      holders_by_count_ = std::make_unique<io::List<Holder>[]>(capacity_ + 2);
    }
    Entry* entry = bucket_of(key);
    while (entry != nullptr && entry->key != key) entry = entry->next_in_bucket;

    if (entry != nullptr && !entry->linked()) {
      if (repeat != nullptr) entry->repeats.push(*repeat);
      return Found::kRunning;
    }
    if (entry != nullptr) {
      const auto now = io::Clock::now();
      if (!has_expired(*entry, now)) {
        reply.fixed(entry->results);
        return Found::kResults;
      }
      while (oldest_has_expired(now)) forget_oldest_of(finished_.front().key.client);
    }
    claimed = take_entry();
    claimed->key = key;
    claimed->next_in_bucket = std::exchange(bucket_of(key), claimed);
    return Found::kNothing;
  }

  std::mutex& mutex() { return mutex_; }

  void finish(Entry& entry, const Message* results) {
    if (results != nullptr) {
      entry.results.clear();
      entry.results.reserve(results->whole_size());
      results->append_to(entry.results);
    }
    const std::lock_guard lock(mutex_);
    entry.repeats.answer_all();
    if (results != nullptr) {
      keep(entry);
    } else {
      release(entry);
    }
  }

 private:
  Entry*& bucket_of(const CallKey& key) {
    return buckets_[key.hash() / kShardsPerGroup % buckets_.size()];
  }

  bool has_expired(const Entry& entry, io::Clock::time_point now) const {
    return now - entry.finished >= lifetime_;
  }
  bool oldest_has_expired(io::Clock::time_point now) {
    return !finished_.empty() && has_expired(finished_.front(), now);
  }

  void keep(Entry& entry) {
    entry.finished = io::Clock::now();  // Under the lock, so that the list is in order of time.
    finished_.push_back(entry);
    Holder& holder = holders_[entry.key.client];
    entry.next_of_host = nullptr;
    (holder.count == 0 ? holder.oldest : holder.newest->next_of_host) = &entry;
    holder.newest = &entry;
    holders_by_count_[++holder.count].push_back(holder);
    largest_count_ = std::max(largest_count_, holder.count);
    if (++finished_count_ <= capacity_) return;

    if (oldest_has_expired(entry.finished)) {
      forget_oldest_of(finished_.front().key.client);
    } else if (holder.count == largest_count_ && holder.count > 1) {
      forget_oldest_of(entry.key.client);
    } else {
      forget_oldest_of(holders_by_count_[largest_count_].front().oldest->key.client);
    }
    // From now on, a warm call allocates nothing.
    if (std::exchange(has_been_full_, true)) return;
    for (; spare_count_ < kMaxSpareEntries; ++spare_count_) spare_.push_back(*new Entry);
  }

  void forget_oldest_of(io::Host host) {
    const auto found = holders_.find(host);
    Holder& holder = found->second;
    Entry& entry = *std::exchange(holder.oldest, holder.oldest->next_of_host);
    holders_by_count_[--holder.count].push_back(holder);
    if (holders_by_count_[largest_count_].empty()) --largest_count_;
    if (holder.count == 0) holders_.erase(found);
    --finished_count_;
    release(entry);
  }

  Entry* take_entry() {
    if (spare_.empty()) return new Entry;
    --spare_count_;
    return spare_.pop_front();
  }

  void release(Entry& entry) {
    Entry** link = &bucket_of(entry.key);
    while (*link != &entry) link = &(*link)->next_in_bucket;
    *link = entry.next_in_bucket;
    if (spare_count_ == kMaxSpareEntries) {
      delete &entry;
    } else {
      ++spare_count_;
      spare_.push_back(entry);
    }
  }

  const size_t capacity_;
  const io::Duration lifetime_;
  std::mutex mutex_;
  std::vector<Entry*> buckets_;
  io::List<Entry> finished_;  // These two own their entries, and a claim owns one that is running.
  io::List<Entry> spare_;
  size_t finished_count_ = 0;
  size_t spare_count_ = 0;
  bool has_been_full_ = false;
  std::unique_ptr<io::List<Holder>[]> holders_by_count_;
  std::map<io::Host, Holder> holders_;
  size_t largest_count_ = 0;
};

size_t ReplyCache::most_bytes() {
  constexpr size_t kIndexBytes = 128;  // A bucket, a count's list, a tree's node, malloc's headers.
  return kProcedureGroups * (kDefaultEntriesPerProcedure + kShardsPerGroup * kMaxSpareEntries) *
         (sizeof(Entry) + kMaxResultBytes + sizeof(Shard::Holder) + kIndexBytes);
}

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

io::Task<ReplyCache::Found> ReplyCache::begin(Call& call, uint32_t group, Claim& claim) {
  const CallKey key = key_of(call);
  Shard& shard =
      *shards_[group % kProcedureGroups * kShardsPerGroup + key.hash() % kShardsPerGroup];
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
