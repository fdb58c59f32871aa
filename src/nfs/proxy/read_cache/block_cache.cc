#include "nfs/proxy/read_cache/block_cache.h"

#include "io/log.h"
#include "nfs/fs/scatter.h"

namespace nfs::proxy {
namespace {

// This keeps the records of blocks and files, which are on the heap, to a part of the capacity.
constexpr size_t kLeastChargeBytes = 4096;
constexpr size_t kBytesForEachBareFile = 16 << 10;
constexpr size_t kFewestBareFiles = 1024;
// The call that is waited for has its own connection, which may have died.
constexpr auto kPatienceWithFetch = std::chrono::seconds(10);

size_t most_bare_files(size_t capacity_bytes) {
  return std::max(capacity_bytes / kBytesForEachBareFile, kFewestBareFiles);
}

}  // namespace

BlockCache::Visit::~Visit() {
  const std::lock_guard lock(cache_.mutex_);
  unlink();
  followers_.answer_all();
  file_.reset();
}

BlockCache::Visit::Found BlockCache::Visit::look(Hit& hit, bool will_fetch) {
  asked_ = Moment::now();
  const std::lock_guard lock(cache_.mutex_);
  file_ = cache_.find_or_add(request_.file);
  File& file = *file_;
  if (cache_.gather(file, request_, hit)) return Found::kHit;
  // Its data would not be kept, so nobody gains by waiting.
  if (file.seen && !cache_.settling_.is_settled(*file.seen, asked_)) return Found::kNothing;
  if (may_wait_ && joins_another(file)) return Found::kUnderWay;
  if (will_fetch) file.fetches.push_back(*this);
  return Found::kNothing;
}

bool BlockCache::Visit::joins_another(File& file) {
  for (Visit& other : file.fetches) {
    if (request_.offset - other.request_.offset >= other.request_.bytes) continue;
    other.followers_.push(waiter_);
    may_wait_ = false;
    return true;
  }
  return false;
}

io::Task<> BlockCache::Visit::wait(rpc::Cancellation& cancellation) {
  const io::Condition::Subscription subscription(cancellation.changed, waiter_.wakeup());
  if (!cancellation.cancelled) co_await waiter_.wait(kPatienceWithFetch);
}

void BlockCache::Visit::fetched(const FileVersion& version, rdmapool::Slice data,
                                size_t buffer_bytes) {
  const std::lock_guard lock(cache_.mutex_);
  ++cache_.stats_.misses;
  cache_.stats_.fetched_bytes += data.size();
  File& file = *file_;
  cache_.observe(file, version, asked_);
  const bool lies_in_file = request_.offset < version.size_bytes && data.size() > 0 &&
                            data.size() <= version.size_bytes - request_.offset;
  if (file.is_forgotten || !lies_in_file || !cache_.is_on()) return;
  if (!cache_.settling_.is_settled(*file.seen, asked_)) {
    cache_.stats_.unsettled_bytes += data.size();
    return;
  }
  if (file.blocks.empty()) {
    file.lasts_until_crash.reset();
    if (cache_.settling_.may_be_unwritten(version, asked_))
      file.lasts_until_crash = cache_.crashes_;
  }
  cache_.keep(file, request_.offset, std::move(data), buffer_bytes);
}

void BlockCache::Visit::confirmed(const Hit& hit, size_t fetched_bytes) {
  const std::lock_guard lock(cache_.mutex_);
  ++cache_.stats_.hits;
  cache_.stats_.fetched_bytes += fetched_bytes;
  cache_.stats_.saved_bytes += hit.bytes - std::min(hit.bytes, fetched_bytes);
  if (fetched_bytes > 0) cache_.observe(*file_, hit.version, asked_);
}

void BlockCache::Visit::outdated_by(const FileVersion& version) {
  const std::lock_guard lock(cache_.mutex_);
  ++cache_.stats_.outdated_hits;
  if (!file_->is_forgotten) cache_.remove_blocks(*file_);
  cache_.observe(*file_, version, asked_);
}

size_t BlockCache::most_record_bytes(size_t capacity_bytes, size_t pool_bytes) {
  if (capacity_bytes == 0) return 0;
  constexpr size_t kNodeBytes = 64;  // What a container, a shared pointer or a slice adds.
  constexpr size_t kFileBytes = sizeof(File) + sizeof(CachedName) + 2 * kNodeBytes;
  constexpr size_t kBlockBytes = sizeof(Block) + 3 * kNodeBytes;
  constexpr size_t kLeastBufferBytes = 64;
  const size_t blocks =
      std::min(capacity_bytes / kLeastChargeBytes, pool_bytes / kLeastBufferBytes);
  return blocks * (kBlockBytes + kFileBytes) + most_bare_files(capacity_bytes) * kFileBytes +
         EvictionOrder::trace_bytes(capacity_bytes);
}

void BlockCache::set_capacity(size_t bytes) {
  const std::lock_guard lock(mutex_);
  order_.set_capacity(bytes);
  is_on_ = bytes > 0;
  trim();
  // Changes do not pass a cache that is off.
  while (bytes == 0 && !bare_files_.empty()) remove(bare_files_.front());
}

void BlockCache::forget(const CachedName& name) {
  const std::lock_guard lock(mutex_);
  if (const auto found = files_.find(name); found != files_.end()) remove(*found->second);
}

void BlockCache::forget_unless_at(const CachedName& name, const FileVersion& version) {
  const std::lock_guard lock(mutex_);
  const auto found = files_.find(name);
  if (found == files_.end()) return;
  File& file = *found->second;
  // Its first READ may be under way, with an older version.
  const auto now = io::Clock::now();
  if (!file.seen) file.seen = Sighting{version, now, now};
  if (file.seen->version != version) remove(file);
}

bool BlockCache::evict(size_t wanted_bytes) {
  const std::lock_guard lock(mutex_);
  if (order_.held_bytes() == 0) return false;
  order_.note_pressure();
  size_t freed_bytes = 0;
  do {
    freed_bytes += evict_one();
    ++stats_.evictions_for_calls;
  } while (freed_bytes < wanted_bytes && order_.held_bytes() > 0);
  return true;
}

CacheStats BlockCache::stats() const {
  const std::lock_guard lock(mutex_);
  CacheStats stats = stats_;
  stats.size_bytes = order_.capacity_bytes();
  stats.used_bytes = order_.held_bytes();
  return stats;
}

std::shared_ptr<BlockCache::File> BlockCache::find_or_add(const CachedName& name) {
  const auto [entry, is_new] = files_.try_emplace(name);
  if (is_new) {
    entry->second = std::make_shared<File>();
    entry->second->name = name;
    ++bare_count_;
  }
  std::shared_ptr<File> file = entry->second;
  if (file->lasts_until_crash && file->lasts_until_crash != crashes_) remove_blocks(*file);
  if (file->blocks.empty()) bare_files_.push_back(*file);
  trim();
  return file;
}

bool BlockCache::gather(File& file, const ReadRequest& request, Hit& hit) {
  if (file.blocks.empty() || request.offset >= file.seen->version.size_bytes) return false;
  const FileVersion& version = file.seen->version;
  const uint64_t end =
      request.offset + std::min<uint64_t>(request.bytes, version.size_bytes - request.offset);
  std::array<Block*, Hit::kMaxSlices> blocks{};
  size_t count = 0;
  for (uint64_t at = request.offset; at < end;) {
    const auto after = file.blocks.upper_bound(at);
    if (after == file.blocks.begin() || std::prev(after)->second.end() <= at) break;
    // Fetching it whole replaces the small blocks with one.
    if (count == blocks.size()) return false;
    blocks[count] = &std::prev(after)->second;
    at = blocks[count++]->end();
  }

  hit = {.version = version};
  for (Block* block : std::span(blocks).first(count)) {
    const uint64_t at = request.offset + hit.bytes;
    const size_t bytes = std::min(end, block->end()) - at;
    hit.slices[hit.slice_count++] = rpc::part_of(block->data, at - block->offset, bytes);
    hit.bytes += bytes;
    hit.pinned_bytes += block->charged_bytes;
    order_.use(*block);
  }
  return count > 0;
}

void BlockCache::observe(File& file, const FileVersion& version, const Moment& asked) {
  if (file.is_forgotten) return;
  const auto now = io::Clock::now();
  if (file.seen && file.seen->version == version) {
    file.seen->last_answered = now;
    file.seen->last_asked_seconds = asked.seconds_of_day;
    return;
  }
  // Answers to calls that overlapped can come in either order, so this may be the older version.
  if (file.seen && asked.steady < file.seen->last_answered) return remove(file);
  remove_blocks(file);
  if (file.seen && settling_.notes_slow_clock(*file.seen, version)) {
    io::log(io::LogLevel::kWarning,
            "an upstream's file times are behind this machine's clock, so its cache now keeps only "
            "files that it has watched for a while; set both clocks");
    for (const auto& [name, other] : files_) remove_blocks(*other);
  }
  file.seen = Sighting{version, now, now, asked.seconds_of_day};
}

void BlockCache::keep(File& file, uint64_t offset, rdmapool::Slice data, size_t buffer_bytes) {
  const uint64_t end = offset + data.size();
  const auto after = file.blocks.upper_bound(offset);
  if (after != file.blocks.begin() && std::prev(after)->second.end() >= end) return;
  for (auto at = file.blocks.lower_bound(offset);
       at != file.blocks.end() && at->second.end() <= end;) {
    remove((at++)->second);
  }
  if (file.blocks.empty()) {
    file.unlink();
    --bare_count_;
  }
  Block& block = file.blocks[offset];
  block.file = &file;
  block.offset = offset;
  block.data = std::move(data);
  block.charged_bytes = std::max(buffer_bytes, kLeastChargeBytes);
  block.identity = CachedName::Hash()(file.name) + fs::scatter(offset);
  if (order_.add(block)) stats_.refetched_bytes += block.data.size();
  trim();
}

void BlockCache::remove(Block& block) {
  File& file = *block.file;
  const uint64_t offset = block.offset;
  order_.remove(block);
  file.blocks.erase(offset);
  if (!file.blocks.empty()) return;
  bare_files_.push_back(file);
  ++bare_count_;
}

void BlockCache::remove_blocks(File& file) {
  while (!file.blocks.empty()) remove(file.blocks.begin()->second);
}

void BlockCache::remove(File& file) {
  remove_blocks(file);
  file.unlink();
  --bare_count_;
  file.is_forgotten = true;
  files_.erase(files_.find(file.name));
}

size_t BlockCache::evict_one() {
  auto& victim = static_cast<Block&>(*order_.choose_victim());
  const size_t bytes = victim.charged_bytes;
  remove(victim);
  ++stats_.evictions;
  return bytes;
}

void BlockCache::trim() {
  while (order_.held_bytes() > order_.capacity_bytes()) evict_one();
  const size_t most_bare = most_bare_files(order_.capacity_bytes());
  while (bare_count_ > most_bare) remove(bare_files_.front());
}

}  // namespace nfs::proxy
