#include "rpc/dispatch/reply_cache.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <mutex>

namespace rpc {
namespace {

constexpr size_t kChecksumBytes = 256;
constexpr size_t kUsualReplyBytes = 160;  // Any reply to a WRITE, so that its entry never grows.
constexpr size_t kProcedureGroups = 16;
constexpr size_t kShardsPerGroup = 4;  // So that workers seldom meet on a lock.

struct CallKey {
  io::Host client;
  uint32_t xid;
  Procedure procedure;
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
          call.header.xid,
          call.header.procedure,
          call.header.flavor == AuthFlavor::kSys ? call.header.sys.uid : UINT32_MAX,
          call.message.whole_size() - call.header.size,
          std::hash<std::string_view>()(as_text(first))};
}

struct RepeatedCall : io::ListNode {
  io::Wakeup wakeup;
};

}  // namespace

// In its shard's list of finished or spare entries, or in no list while its call runs.
struct ReplyCache::Entry : io::ListNode {
  CallKey key{};
  Entry* next_in_bucket = nullptr;
  io::Clock::time_point finished;
  std::vector<std::byte> reply;
  io::List<RepeatedCall> repeats;
};

class ReplyCache::Shard {
 public:
  enum class Found { kNothing, kRunning, kReply };

  Shard(size_t capacity, io::Duration lifetime) : capacity_(capacity), lifetime_(lifetime) {}

  // kNothing sets `claimed`, kRunning queues `repeat` if there is one, and kReply fills `reply`.
  Found look_up(const CallKey& key, Entry*& claimed, RepeatedCall* repeat, XdrWriter& reply) {
    const std::lock_guard lock(mutex_);
    if (buckets_.empty()) buckets_.resize(std::bit_ceil(capacity_));
    Entry* entry = bucket_of(key);
    while (entry != nullptr && entry->key != key) entry = entry->next_in_bucket;

    if (entry != nullptr && !entry->linked()) {
      if (repeat != nullptr) entry->repeats.push_back(*repeat);
      return Found::kRunning;
    }
    if (entry != nullptr && io::Clock::now() - entry->finished < lifetime_) {
      reply.fixed(entry->reply);
      return Found::kReply;
    }
    if (entry != nullptr) forget(*entry);
    claimed = &take_entry();
    claimed->key = key;
    claimed->next_in_bucket = std::exchange(bucket_of(key), claimed);
    return Found::kNothing;
  }

  void stop_waiting(RepeatedCall& repeat) {
    const std::lock_guard lock(mutex_);
    repeat.unlink();
  }

  void finish(Entry& entry, const Message* reply) {
    if (reply != nullptr) {
      entry.finished = io::Clock::now();
      entry.reply.clear();
      entry.reply.reserve(kUsualReplyBytes);
      reply->for_each_piece(
          [&](Bytes piece) { entry.reply.insert(entry.reply.end(), piece.begin(), piece.end()); });
    }
    const std::lock_guard lock(mutex_);
    while (RepeatedCall* repeat = entry.repeats.pop_front()) repeat->wakeup.notify();
    if (reply != nullptr) {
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

ReplyCache::Claim::~Claim() {
  if (entry_ != nullptr) shard_->finish(*entry_, nullptr);
}

void ReplyCache::Claim::keep(const Message& reply) {
  if (entry_ == nullptr || reply.whole_size() > kMaxReplyBytes) return;
  shard_->finish(*std::exchange(entry_, nullptr), &reply);
}

ReplyCache::ReplyCache(size_t entries_per_procedure, io::Duration lifetime) {
  const size_t capacity = std::max<size_t>(entries_per_procedure / kShardsPerGroup, 1);
  for (size_t i = 0; i < kProcedureGroups * kShardsPerGroup; ++i) {
    shards_.push_back(std::make_unique<Shard>(capacity, lifetime));
  }
}

ReplyCache::~ReplyCache() = default;

io::Task<std::optional<ReplyCache::Claim>> ReplyCache::begin(Call& call) {
  const CallKey key = key_of(call);
  Shard& shard = *shards_[key.procedure.number % kProcedureGroups * kShardsPerGroup +
                          key.hash() % kShardsPerGroup];
  Entry* claimed = nullptr;
  Shard::Found found = shard.look_up(key, claimed, nullptr, call.reply);
  while (found == Shard::Found::kRunning && !call.connection().is_closed()) {
    RepeatedCall repeat;
    const io::Condition::Subscription subscription(call.connection().cancellation().changed,
                                                   repeat.wakeup);
    found = shard.look_up(key, claimed, &repeat, call.reply);
    if (found != Shard::Found::kRunning) break;
    co_await repeat.wakeup.wait();
    shard.stop_waiting(repeat);
  }
  if (claimed == nullptr) co_return std::nullopt;
  co_return Claim(&shard, claimed);
}

}  // namespace rpc
