#include "nfs/local/handles/inode_search.h"

#include <fcntl.h>

#include <deque>

#include "io/log.h"
#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/directory_reader.h"
#include "nfs/local/posix/errors.h"
#include "nfs/local/posix/name.h"

namespace nfs::local {
namespace {

constexpr size_t kPlacesPerGeneration = 250'000;
constexpr size_t kMaxSearchedEntries = 1'000'000;
constexpr size_t kMaxRememberedDepth = 4096;  // Outdated places can form a ring.
constexpr size_t kMaxMissingHandles = 4096;
constexpr unsigned kMaxSearchers = 8;  // Each holds a thread that other exports need too.
constexpr auto kMissingLifetime = std::chrono::seconds(10);

// A shortage says nothing of whether the file exists.
fs::Failure stale_unless_transient() {
  const fs::Failure failure = last_failure();
  return failure == fs::Failure::kTryLater || failure == fs::Failure::kIo ? failure
                                                                          : fs::Failure::kStale;
}

bool is_settled(const fs::Result<Located>& result) {
  return result || result.error() != fs::Failure::kStale;
}

}  // namespace

// Breadth first, with a few descriptors whatever the depth.
class InodeSearch::Walk {
 public:
  Walk(InodeSearch& inode_search, uint64_t inode, const Test& is_wanted)
      : inode_search_(inode_search), inode_(inode), is_wanted_(is_wanted) {}

  fs::Result<Located> run() {
    folders_.push_back({nullptr, inode_search_.root_inode_, ""});
    for (size_t next = 0; next < folders_.size(); ++next) {
      auto found = scan(folders_[next]);
      if (is_settled(found)) return found;
      if (entries_ >= kMaxSearchedEntries) {
        io::log(io::LogLevel::kWarning,
                "gave up the search for a client's file after {} entries; run as root, on a file "
                "system with kernel handles, to serve an export this large",
                entries_);
        break;
      }
    }
    return fs::Failure::kStale;
  }

 private:
  struct Folder {
    const Folder* parent;
    uint64_t inode;
    std::string name;
  };

  static Path path_of(const Folder& folder) {
    Path path;
    for (const Folder* at = &folder; at->parent != nullptr; at = at->parent) {
      path.push_back(at->name);
    }
    std::reverse(path.begin(), path.end());
    return path;
  }

  fs::Result<Located> scan(const Folder& folder) {
    const auto place = inode_search_.descend(path_of(folder));
    if (!place) return place.error();
    const io::Fd stream = reopen(place->fd.get(), O_RDONLY | O_DIRECTORY);
    if (!stream) return stale_unless_transient();
    if (!inode_search_.is_inside_(stream.get())) return fs::Failure::kStale;

    // It reads on after a find, since files that moved together are asked for together.
    fs::Result<Located> found = fs::Failure::kStale;
    DirectoryReader reader(stream.get());
    while (const dirent64* entry = reader.next()) {
      if (is_dot_or_dot_dot(entry->d_name)) continue;
      if (++entries_ > kMaxSearchedEntries) break;
      inode_search_.note_in_passing(entry->d_ino, folder.inode, entry->d_name);
      if (found) continue;
      if (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) {
        folders_.push_back({&folder, entry->d_ino, entry->d_name});
      }
      if (entry->d_ino != inode_) continue;
      io::Fd file = open_entry(stream.get(), entry->d_name);
      if (!file && stale_unless_transient() != fs::Failure::kStale) return last_failure();
      if (!file || !is_wanted_(file.get())) continue;
      remember_way({&folder, inode_, entry->d_name});
      found = Located{std::move(file), place->depth + 1};
    }
    return found;
  }

  void remember_way(const Folder& last) {
    for (const Folder* at = &last; at->parent != nullptr; at = at->parent) {
      inode_search_.remember(at->inode, at->parent->inode, at->name);
    }
  }

  InodeSearch& inode_search_;
  const uint64_t inode_;
  const Test& is_wanted_;
  std::deque<Folder> folders_;
  size_t entries_ = 0;
};

void InodeSearch::remember(uint64_t inode, uint64_t parent, std::string_view name) {
  const std::lock_guard lock(mutex_);
  store(inode, {parent, std::string(name)});
}

void InodeSearch::remember_missing(const fs::Handle& handle) {
  const std::lock_guard lock(mutex_);
  if (missing_until_.size() >= kMaxMissingHandles) missing_until_.clear();
  missing_until_[handle] = io::Clock::now() + kMissingLifetime;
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

fs::Result<Located> InodeSearch::search_in_turn(const fs::Handle& handle, uint64_t inode,
                                                const Test& is_wanted) {
  const std::lock_guard one_search(search_mutex_);
  auto found = revisit(inode, is_wanted);
  if (is_settled(found) || is_missing(handle)) return found;
  found = Walk(*this, inode, is_wanted).run();
  // A client may have moved the file to where the search had already been.
  if (!is_settled(found)) found = revisit(inode, is_wanted);
  if (!is_settled(found)) remember_missing(handle);
  return found;
}

void InodeSearch::store(uint64_t inode, Place place) {
  if (recent_.size() >= kPlacesPerGeneration) older_ = std::exchange(recent_, {});
  recent_.insert_or_assign(inode, std::move(place));
}

// A search must not push out the places of files that clients use, but it corrects them.
void InodeSearch::note_in_passing(uint64_t inode, uint64_t parent, std::string_view name) {
  const std::lock_guard lock(mutex_);
  if (const auto known = recent_.find(inode); known != recent_.end()) {
    known->second = {parent, std::string(name)};
  } else if (older_.size() < kPlacesPerGeneration || older_.contains(inode)) {
    older_.insert_or_assign(inode, Place{parent, std::string(name)});
  }
}

std::optional<InodeSearch::Path> InodeSearch::remembered_path(uint64_t inode) {
  const std::lock_guard lock(mutex_);
  Path path;
  while (inode != root_inode_) {
    if (auto old = older_.extract(inode); old && !recent_.contains(inode)) {
      store(inode, std::move(old.mapped()));
    }
    const auto place = recent_.find(inode);
    if (place == recent_.end() || path.size() == kMaxRememberedDepth) return std::nullopt;
    path.push_back(place->second.name);
    inode = place->second.parent;
  }
  std::reverse(path.begin(), path.end());
  return path;
}

bool InodeSearch::is_missing(const fs::Handle& handle) {
  const std::lock_guard lock(mutex_);
  const auto missing = missing_until_.find(handle);
  return missing != missing_until_.end() && io::Clock::now() < missing->second;
}

// One component at a time, so that no symlink is followed.
fs::Result<Located> InodeSearch::descend(const Path& path) const {
  io::Fd at = reopen(root_fd_, O_PATH);
  for (const std::string& name : path) {
    if (!at) break;
    at = open_entry(at.get(), name.c_str());
  }
  if (!at) return stale_unless_transient();
  return Located{std::move(at), static_cast<unsigned>(path.size())};
}

fs::Result<Located> InodeSearch::revisit(uint64_t inode, const Test& is_wanted) {
  const std::optional<Path> path = remembered_path(inode);
  if (!path) return fs::Failure::kStale;
  auto found = descend(*path);
  if (found && !is_wanted(found->fd.get())) return fs::Failure::kStale;
  return found;
}

}  // namespace nfs::local
