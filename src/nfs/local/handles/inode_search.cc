#include "nfs/local/handles/inode_search.h"

#include "io/log.h"
#include "nfs/local/posix/descent.h"

namespace nfs::local {
namespace {

// With TreeWalk::kMaxBytes and the missing handles, this stays within 128 MiB.
constexpr size_t kMaxPlaceBytes = size_t{92} << 20;
constexpr size_t kMaxMissingHandles = 16384;
constexpr size_t kMaxSearchedEntries = 1'000'000;
constexpr unsigned kMaxSearchers = 8;  // Each holds a thread that other exports need too.
constexpr auto kMissingLifetime = std::chrono::seconds(10);

struct SharedBySearches {
  Places::Memory places{kMaxPlaceBytes};
  std::atomic<uint64_t> last_serial = 0;
  std::mutex missing_mutex;
  std::map<std::pair<uint64_t, fs::Handle>, io::Clock::time_point> missing_until;
};

// Never destroyed, since a thread may still be searching when the process ends.
SharedBySearches& shared_by_searches() {
  static auto* const shared = new SharedBySearches;
  return *shared;
}

bool is_settled(const fs::Result<Located>& result) {
  return result || result.error() != fs::Failure::kStale;
}

}  // namespace

InodeSearch::InodeSearch(int root_fd, uint64_t root_inode, Test is_inside)
    : root_fd_(root_fd),
      root_inode_(root_inode),
      is_inside_(std::move(is_inside)),
      serial_(++shared_by_searches().last_serial),
      places_(shared_by_searches().places) {}

void InodeSearch::remember(uint64_t inode, uint64_t parent, std::string_view name) {
  places_.note(inode, parent, name, Places::Seen::kInUse);
}

void InodeSearch::remember_missing(const fs::Handle& handle) const {
  SharedBySearches& shared = shared_by_searches();
  const std::lock_guard lock(shared.missing_mutex);
  if (shared.missing_until.size() >= kMaxMissingHandles) shared.missing_until.clear();
  shared.missing_until[{serial_, handle}] = io::Clock::now() + kMissingLifetime;
}

bool InodeSearch::is_missing(const fs::Handle& handle) const {
  SharedBySearches& shared = shared_by_searches();
  const std::lock_guard lock(shared.missing_mutex);
  const auto missing = shared.missing_until.find({serial_, handle});
  return missing != shared.missing_until.end() && io::Clock::now() < missing->second;
}

fs::Result<Located> InodeSearch::find(const fs::Handle& handle, uint64_t inode,
                                      const Test& is_wanted) {
  auto found = revisit(inode, is_wanted);
  if (is_settled(found) || is_missing(handle)) return found;
  found = ++searchers_ <= kMaxSearchers ? search_in_turn(handle, inode, is_wanted)
                                        : fs::Result<Located>(fs::Failure::kTryLater);
  --searchers_;
  return found;
}

fs::Result<Located> InodeSearch::revisit(uint64_t inode, const Test& is_wanted) {
  const auto way = places_.way_to(inode, root_inode_);
  if (!way) return fs::Failure::kStale;
  Descent descent(root_fd_);
  for (const uint64_t step : *way) {
    const auto name = places_.name_of(step);
    if (!name) return fs::Failure::kStale;
    if (!descent.add(*name)) break;
  }
  auto fd = descent.finish();
  if (!fd) return fd.error();
  if (auto wanted = is_wanted(fd->get()); !wanted) return wanted.error();
  return Located{std::move(*fd), static_cast<unsigned>(way->size())};
}

fs::Result<Located> InodeSearch::search_in_turn(const fs::Handle& handle, uint64_t inode,
                                                const Test& is_wanted) {
  const std::lock_guard one_search(search_mutex_);
  auto found = revisit(inode, is_wanted);
  if (is_settled(found) || is_missing(handle)) return found;
  if (io::Clock::now() < census_holds_until_ && places_.is_absent_from_census(inode)) return found;

  if (walk_) found = walk_on(inode, is_wanted);
  if (!is_settled(found)) found = search_from_root(inode, is_wanted);
  if (walk_ && (walk_->has_ended() || !walk_->pause())) walk_.reset();
  // A client may have moved the file to where the search had already been.
  if (!is_settled(found)) found = revisit(inode, is_wanted);
  if (!is_settled(found)) remember_missing(handle);
  return found;
}

fs::Result<Located> InodeSearch::search_from_root(uint64_t inode, const Test& is_wanted) {
  census_holds_until_ = {};
  places_.begin_census();
  walk_.emplace(root_fd_, is_inside_);
  auto found = walk_on(inode, is_wanted);
  if (is_settled(found)) return found;
  if (walk_ && walk_->has_ended()) {
    census_holds_until_ = io::Clock::now() + kMissingLifetime;
  } else {
    io::log(io::LogLevel::kWarning,
            "gave up the search for a client's file; run as root, on a file system with kernel "
            "handles, to serve an export this large");
  }
  return found;
}

// It reads a directory to its end, since files that moved together are asked for together.
fs::Result<Located> InodeSearch::walk_on(uint64_t inode, const Test& is_wanted) {
  fs::Result<Located> found = fs::Failure::kStale;
  const TreeWalk::Visit visit = [&](uint64_t seen, uint64_t parent,
                                    const char* name) -> fs::Result<void> {
    if (seen == inode && !found) {
      found = try_entry(name, is_wanted);
      if (!found && is_settled(found)) return found.error();
      if (found) remember(seen, parent, name);
    } else if (seen != inode) {
      places_.note(seen, parent, name, Places::Seen::kInPassing);
    }
    return {};
  };
  const size_t last_step = walk_->steps() + kMaxSearchedEntries;
  while (!found && !walk_->has_ended() && walk_->steps() < last_step) {
    const auto advanced = walk_->advance(visit);
    if (advanced) continue;
    walk_.reset();
    if (!found && advanced.error() != fs::Failure::kTooLarge) return advanced.error();
    break;
  }
  return found;
}

// For an entry of the directory that the walk is reading.
fs::Result<Located> InodeSearch::try_entry(const char* name, const Test& is_wanted) {
  auto fd = walk_->open_from_root(name);
  if (!fd) return fd.error();
  if (auto wanted = is_wanted(fd->get()); !wanted) return wanted.error();
  walk_->retrace([this](uint64_t inode, uint64_t parent, const char* folder) {
    remember(inode, parent, folder);
  });
  return Located{std::move(*fd), walk_->depth() + 1};
}

}  // namespace nfs::local
