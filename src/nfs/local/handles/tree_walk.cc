#include "nfs/local/handles/tree_walk.h"

#include <fcntl.h>

#include <atomic>

#include "nfs/local/posix/descent.h"
#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/directory_reader.h"
#include "nfs/local/posix/name.h"
#include "nfs/local/posix/status.h"
#include "nfs/local/posix/transient.h"

namespace nfs::local {
namespace {

std::atomic<size_t> bytes_of_all_walks = 0;

}  // namespace

TreeWalk::~TreeWalk() { bytes_of_all_walks -= charged_bytes_; }

fs::Result<void> TreeWalk::advance(const Visit& visit) {
  fs::Result<void> read;
  if (std::exchange(has_begun_, true)) {
    read = enter_next(visit);
  } else {
    names_.push_back('\0');
    read = enter(reopen(root_, O_PATH), 0, visit);
  }
  // A directory that has gone, or that may not be read, is passed over.
  if (!read && read.error() != fs::Failure::kStale) return read;
  while (!levels_.empty() && names_.size() == levels_.back().name_end) leave();
  return {};
}

bool TreeWalk::pause() {
  here_ = {};
  return bytes_of_all_walks <= kMaxBytes / 4;
}

fs::Result<io::Fd> TreeWalk::open_from_root(std::string_view name) {
  steps_ += levels_.size();
  Descent descent(root_);
  for (const Level& level : std::span(levels_).subspan(1)) {
    if (!descent.add(&names_[level.name_start])) break;
  }
  if (!name.empty()) descent.add(name);
  return descent.finish();
}

void TreeWalk::retrace(const std::function<void(uint64_t, uint64_t, const char*)>& visit) const {
  for (size_t index = 1; index < levels_.size(); ++index) {
    visit(levels_[index].inode, levels_[index - 1].inode, &names_[levels_[index].name_start]);
  }
}

fs::Result<void> TreeWalk::enter_next(const Visit& visit) {
  if (!here_) {
    auto reopened = open_from_root("");
    if (!reopened) {
      names_.resize(levels_.back().name_end);
      return reopened.error();
    }
    here_ = std::move(*reopened);
  }
  const size_t name_start = names_.rfind('\0', names_.size() - 2) + 1;
  const size_t depth_before = levels_.size();
  auto entered = enter(open_entry(here_.get(), &names_[name_start]), name_start, visit);
  if (levels_.size() == depth_before) names_.resize(name_start);
  return entered;
}

fs::Result<void> TreeWalk::enter(io::Fd directory, size_t name_start, const Visit& visit) {
  struct stat status{};
  if (!directory || !read_status(directory.get(), status)) return stale_unless_transient();
  if (!S_ISDIR(status.st_mode)) return fs::Failure::kStale;
  if (auto admitted = admit_(directory.get()); !admitted) return admitted;
  const io::Fd stream = reopen(directory.get(), O_RDONLY | O_DIRECTORY);
  if (!stream) return stale_unless_transient();
  levels_.push_back({status.st_ino, name_start, names_.size()});
  here_ = std::move(directory);
  if (auto charged = charge(); !charged) return charged;
  return read_entries(stream.get(), visit);
}

fs::Result<void> TreeWalk::read_entries(int stream, const Visit& visit) {
  DirectoryReader reader(stream);
  while (const dirent64* entry = reader.next()) {
    if (is_dot_or_dot_dot(entry->d_name)) continue;
    ++steps_;
    if (auto visited = visit(entry->d_ino, levels_.back().inode, entry->d_name); !visited) {
      return visited;
    }
    if (entry->d_type != DT_DIR && entry->d_type != DT_UNKNOWN) continue;
    names_.append(entry->d_name).push_back('\0');
    if (auto charged = charge(); !charged) return charged;
  }
  if (reader.error() == 0) return {};
  errno = reader.error();
  return stale_unless_transient();
}

// If ".." is not the level above, enter_next() looks for that by its names.
void TreeWalk::leave() {
  names_.resize(levels_.back().name_start);
  levels_.pop_back();
  if (!here_ || levels_.empty()) return;
  here_ = open_entry(here_.get(), "..");
  struct stat status{};
  if (here_ && (!read_status(here_.get(), status) || status.st_ino != levels_.back().inode)) {
    here_ = {};
  }
}

fs::Result<void> TreeWalk::charge() {
  const size_t bytes = names_.capacity() + levels_.capacity() * sizeof(Level);
  if (bytes == charged_bytes_) return {};
  const size_t total = bytes_of_all_walks += bytes - charged_bytes_;
  charged_bytes_ = bytes;
  // Paused walks hold a quarter at most, so a walk within this limit gets its turn.
  if (bytes > kMaxBytes - kMaxBytes / 4) return fs::Failure::kTooLarge;
  if (total > kMaxBytes) return fs::Failure::kTryLater;
  return {};
}

}  // namespace nfs::local
