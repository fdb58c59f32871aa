#include "nfs/local/files/listing_cookies.h"

#include <fcntl.h>
#include <unistd.h>

#include "nfs/local/posix/directory_reader.h"
#include "nfs/local/posix/errors.h"
#include "nfs/local/posix/name.h"
#include "nfs/local/posix/status.h"

namespace nfs::local {
namespace {

bool is_gone(int directory, const char* name) {
  struct stat status{};
  return ::fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) != 0 && errno == ENOENT;
}

}  // namespace

ListingCookies::~ListingCookies() {
  if (has_listed_) indexes_.drop_finished(directory_);
}

// A listing owes its client the names that were there at its start, so only the first page needs
// an exact index. Later ones renew it when that is cheap, since clients cache what they are given.
fs::Result<bool> ListingCookies::list(int stream, const std::optional<fs::Time>& changed,
                                      fs::Cookie start, const Visit& visit) {
  const std::lock_guard lock(mutex_);
  has_listed_ = true;
  if (start == fs::Cookie::kStart) indexes_.drop_inexact(directory_, changed);
  const Visit visit_if_there = [&](const char* name, uint64_t inode, fs::Cookie next) {
    return is_gone(stream, name) || visit(name, inode, next);
  };
  for (fs::Cookie position = start;;) {
    NameIndexes::Ref index = indexes_.find(directory_, position);
    if (index && !index->is_exact_at(changed) && index->has_paid_off()) {
      indexes_.drop(std::exchange(index, nullptr));
    }
    const bool is_new = !index;
    if (is_new) {
      auto built = build(stream, changed, position);
      if (!built) return built.error();
      index = std::move(*built);
    }
    const bool is_exact = is_new || index->is_exact_at(changed);
    if (!visit_all(*index, position, is_exact ? visit : visit_if_there)) return false;
    indexes_.note_finished(index);
    if (index->reaches_the_end()) return true;
    position = index->last();
  }
}

void ListingCookies::note_added(std::string_view name, uint64_t inode) {
  indexes_.note_added(directory_, cookie_of(name), inode, name);
}

fs::Cookie ListingCookies::cookie_of(std::string_view name) const {
  if (is_dot_or_dot_dot(name)) return fs::Cookie{name.size()};
  // Clients use a cookie as a signed offset. The slash keeps it from being a handle's signature.
  const uint64_t hash = key_.hash("/" + std::string(name));
  return fs::Cookie{std::max<uint64_t>(hash >> 1, 3)};
}

fs::Result<NameIndexes::Ref> ListingCookies::build(int stream,
                                                   const std::optional<fs::Time>& changed,
                                                   fs::Cookie position) {
  if (::lseek(stream, 0, SEEK_SET) < 0) return last_failure();
  const bool settled = changed && has_settled(*changed);
  NameIndexes::Ref index = indexes_.begin(directory_, position);
  DirectoryReader reader(stream);
  const dirent64* entry = reader.next();
  while (entry != nullptr && index->add(cookie_of(entry->d_name), entry->d_ino, entry->d_name)) {
    entry = reader.next();
  }
  if (entry != nullptr || reader.error() != 0) {
    indexes_.drop(index);
    return entry != nullptr ? fs::Failure::kTryLater : failure_of(reader.error());
  }
  index->sort();
  indexes_.publish(*index, settled ? changed : std::nullopt);
  return index;
}

// Merges in the names that the server has added. False if `visit` ended the listing.
bool ListingCookies::visit_all(NameIndex& index, fs::Cookie position, const Visit& visit) {
  auto added = indexes_.added_after(index, position);
  std::span<const NameIndex::Entry> rest = index.after(position);
  while (added || !rest.empty()) {
    if (added && (rest.empty() || added->cookie <= rest.front().cookie)) {
      if (!visit(added->name.c_str(), added->inode, added->cookie)) return false;
      if (!rest.empty() && added->name == index.name_of(rest.front())) rest = rest.subspan(1);
      added = indexes_.added_after(index, added->cookie);
    } else {
      const NameIndex::Entry& entry = rest.front();
      if (!visit(index.name_of(entry), entry.inode, entry.cookie)) return false;
      rest = rest.subspan(1);
    }
    index.count_listed();
  }
  return true;
}

}  // namespace nfs::local
