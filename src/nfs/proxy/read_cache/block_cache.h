// One upstream's cached file data, in the pool buffers that it arrived in.
#pragma once

#include <map>
#include <memory>
#include <unordered_map>

#include "io/waiter_queue.h"
#include "nfs/proxy/counters.h"
#include "nfs/proxy/read_cache/eviction_order.h"
#include "nfs/proxy/read_cache/settling.h"
#include "rpc/memory/buffer_supply.h"

namespace nfs::proxy {

// Cached data from a request's offset on: all that it asks for, or the first part.
struct Hit {
  static constexpr size_t kMaxSlices = 8;

  std::span<const rdmapool::Slice> data() const { return {slices.data(), slice_count}; }

  FileVersion version;
  std::array<rdmapool::Slice, kMaxSlices> slices;
  size_t slice_count = 0;
  size_t bytes = 0;
  size_t pinned_bytes = 0;  // Of the whole buffers that the slices lie in.
};

// It says what a file held at one version. Whether that version is still the file's is for the
// caller to ask the upstream. Thread-safe.
class BlockCache final : public rpc::Evictable {
  struct File;

 public:
  // One READ's dealings with the cache.
  //
  // Threads: the call's loop.
  class Visit : public io::ListNode {
   public:
    enum class Found { kHit, kUnderWay, kNothing };

    Visit(BlockCache& cache, const ReadRequest& request)
        : cache_(cache), request_(request), waiter_(cache.mutex_) {}
    ~Visit();

    // kUnderWay: another call is fetching those bytes. With `will_fetch`, kNothing makes others
    // wait for this one, so the caller must have all that it needs to send its READ.
    Found look(Hit& hit, bool will_fetch);
    // After kUnderWay. A visit waits only once.
    io::Task<> wait(rpc::Cancellation& cancellation);

    // What the upstream has answered since look(). `data` lies in a buffer of `buffer_bytes`.
    void fetched(const FileVersion& version, rdmapool::Slice data, size_t buffer_bytes);
    void confirmed(const Hit& hit, size_t fetched_bytes);
    void outdated_by(const FileVersion& version);

   private:
    bool joins_another(File& file);

    BlockCache& cache_;
    const ReadRequest& request_;
    Moment asked_;
    bool may_wait_ = true;
    std::shared_ptr<File> file_;
    io::WaiterQueue<> followers_;
    io::Waiter<> waiter_;
  };

  // A new file's data is kept once its version has been seen to last for `watch_time`.
  explicit BlockCache(io::Duration watch_time) : settling_(watch_time) {}

  // On the heap. Blocks never fill more than the pool, whatever the capacity.
  static size_t most_record_bytes(size_t capacity_bytes, size_t pool_bytes);

  void set_capacity(size_t bytes);
  bool is_on() const { return is_on_.load(std::memory_order_relaxed); }

  // A READ that is under way then keeps nothing.
  void forget(const CachedName& name);
  void forget_unless_at(const CachedName& name, const FileVersion& version);
  // The upstream may have crashed.
  void doubt_recent_files() { ++crashes_; }

  bool evict(size_t wanted_bytes) override;
  CacheStats stats() const;

 private:
  struct Block : EvictionOrder::Block {
    uint64_t end() const { return offset + data.size(); }

    File* file = nullptr;
    uint64_t offset = 0;
    rdmapool::Slice data;
  };

  // In `bare_files_` while it has no block.
  struct File : io::ListNode {
    CachedName name;
    bool is_forgotten = false;
    std::optional<Sighting> seen;
    std::optional<uint64_t> lasts_until_crash;  // The value of crashes_ that it needs.
    std::map<uint64_t, Block> blocks;           // By offset. None lies within another.
    io::List<Visit> fetches;
  };

  // These need the mutex.
  std::shared_ptr<File> find_or_add(const CachedName& name);
  bool gather(File& file, const ReadRequest& request, Hit& hit);
  void observe(File& file, const FileVersion& version, const Moment& asked);
  void keep(File& file, uint64_t offset, rdmapool::Slice data, size_t buffer_bytes);
  void remove(Block& block);
  void remove_blocks(File& file);
  void remove(File& file);
  size_t evict_one();
  void trim();

  std::atomic<bool> is_on_ = false;
  std::atomic<uint64_t> crashes_ = 0;
  mutable std::mutex mutex_;
  Settling settling_;
  EvictionOrder order_;
  io::List<File> bare_files_;  // Least recently used first.
  size_t bare_count_ = 0;
  std::unordered_map<CachedName, std::shared_ptr<File>, CachedName::Hash> files_;
  CacheStats stats_;
};

}  // namespace nfs::proxy
