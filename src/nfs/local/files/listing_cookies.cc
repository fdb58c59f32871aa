#include "nfs/local/files/listing_cookies.h"

#include <fcntl.h>

#include "nfs/local/posix/directory_reader.h"
#include "nfs/local/posix/errors.h"
#include "nfs/local/posix/name.h"
#include "nfs/local/posix/status.h"

namespace nfs::local {
namespace {

// While a directory changes under a listing, rebuilding takes at most a fifth of the time.
constexpr int kRestPerRebuild = 4;
constexpr size_t kMaxAddedNames = 4096;  // The next rebuild finds the rest.

fs::Cookie cookie_of(std::string_view name, const HandleKey& key) {
  if (is_dot_or_dot_dot(name)) return fs::Cookie{name.size()};
  // Clients use a cookie as a signed offset. The slash keeps it from being a handle's signature.
  const uint64_t hash = key.hash("/" + std::string(name));
  return fs::Cookie{std::max<uint64_t>(hash >> 1, 3)};
}

bool is_gone(int directory, const std::string& name) {
  struct stat status{};
  return ::fstatat(directory, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 && errno == ENOENT;
}

}  // namespace

fs::Result<bool> ListingCookies::list(int stream, const fs::Time& changed, fs::Cookie start,
                                      const HandleKey& key, const Visit& visit) {
  const std::lock_guard lock(mutex_);
  bool fresh = exact_at_ == changed;
  if (!fresh && (start == fs::Cookie::kStart || io::Clock::now() >= next_rebuild_)) {
    if (auto built = rebuild(stream, changed, key); !built) return built.error();
    fresh = true;
  }
  for (Named& entry : take_added()) {
    insert(std::move(entry), key);
    fresh = false;
  }
  for (auto at = entries_.upper_bound(start); at != entries_.end(); ++at) {
    const auto& [cookie, entry] = *at;
    if (!fresh && is_gone(stream, entry.name)) continue;
    if (!visit(entry.name.c_str(), entry.inode, cookie)) return false;
  }
  return true;
}

void ListingCookies::note_added(std::string_view name, uint64_t inode) {
  if (!in_use_) return;
  const std::lock_guard lock(added_mutex_);
  if (added_.size() < kMaxAddedNames) added_.push_back({std::string(name), inode});
}

fs::Result<void> ListingCookies::rebuild(int stream, const fs::Time& changed,
                                         const HandleKey& key) {
  const auto started = io::Clock::now();
  const bool settled = has_settled(changed);
  in_use_ = true;
  take_added();
  entries_.clear();
  exact_at_.reset();
  next_rebuild_ = {};

  DirectoryReader reader(stream);
  while (const dirent64* entry = reader.next()) insert({entry->d_name, entry->d_ino}, key);
  if (reader.error() != 0) return failure_of(reader.error());

  if (settled) exact_at_ = changed;
  const auto now = io::Clock::now();
  next_rebuild_ = now + kRestPerRebuild * (now - started);
  return {};
}

void ListingCookies::insert(Named entry, const HandleKey& key) {
  const fs::Cookie cookie = cookie_of(entry.name, key);
  auto at = entries_.lower_bound(cookie);
  for (; at != entries_.end() && at->first == cookie; ++at) {
    if (at->second.name != entry.name) continue;
    at->second.inode = entry.inode;
    return;
  }
  entries_.emplace_hint(at, cookie, std::move(entry));
}

std::vector<ListingCookies::Named> ListingCookies::take_added() {
  const std::lock_guard lock(added_mutex_);
  return std::exchange(added_, {});
}

}  // namespace nfs::local
