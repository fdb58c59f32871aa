#include "nfs/local/handles/catalogued_files.h"

#include <fcntl.h>
#include <sodium.h>

#include "nfs/fs/scatter.h"
#include "nfs/local/posix/descent.h"
#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/directory_reader.h"
#include "nfs/local/posix/name.h"
#include "nfs/local/posix/status.h"
#include "nfs/local/posix/transient.h"

namespace nfs::local {
namespace {

// Each is for a name that was renamed meanwhile, or for a hard link that has gone.
constexpr int kMostWaysTried = 32;

// Random, so that an id is not given again even if the catalog is lost.
uint64_t new_catalog_id() {
  uint64_t bits = 0;
  randombytes_buf(&bits, sizeof bits);
  return bits >> 2 | uint64_t{1} << 62;
}

// The kernel may keep a daemon's answers for long.
bool read_fresh_status(int fd, struct statx& status) {
  return ::statx(fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS | STATX_BTIME,
                 &status) == 0;
}

// A file system that joins several may give two files one inode number.
bool are_links_to_one_file(const struct statx& left, const struct statx& right) {
  const auto facts = [](const struct statx& status) {
    const fs::Attributes file = attributes_of(status);
    return std::tuple(status.stx_ino, file.type, file.links, file.size_bytes, file.modified,
                      file.changed);
  };
  return facts(left) == facts(right);
}

using PathBuffer = std::array<char, fs::kMaxPathBytes + 1>;

// As the kernel knows it, without asking the file system. Empty on failure.
std::string_view path_of_descriptor(int fd, PathBuffer& buffer) {
  const ssize_t size = ::readlink(ProcPath(fd).c_str(), buffer.data(), buffer.size());
  return {buffer.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

io::Fd open_afresh(const OpenName& name, struct statx& status) {
  io::Fd fd = open_entry(name.directory, std::string(name.where.name).c_str());
  if (!fd || !read_fresh_status(fd.get(), status)) return {};
  return fd;
}

}  // namespace

FileMarks CataloguedFiles::marks_of(int fd, const struct statx& status,
                                    const FileSystemQuirks& quirks) {
  FileMarks marks{attributes_of(status).type};
  // Linux 6.1 gives an exFAT directory a new birth time whenever something is moved into it.
  const bool directories_change = quirks.merges_directories || quirks.file_ids == FileIds::kMadeUp;
  if (marks.type == fs::FileType::kDirectory && directories_change) return marks;
  marks.born_ns = birth_ns(status);
  if (has_lasting_inode(fd, status.stx_ino, quirks)) marks.inode = status.stx_ino;
  return marks;
}

bool CataloguedFiles::bears(const struct statx& status, const FileMarks& marks) const {
  // On FAT and exFAT, what the disk holds may be rounded, or be another reading of the clock.
  const uint64_t slack_ns = quirks_.file_ids == FileIds::kMadeUp ? 10 * std::nano::den : 0;
  const uint64_t born_ns = birth_ns(status);
  const auto [earlier, later] = std::minmax(born_ns, marks.born_ns);
  return attributes_of(status).type == marks.type &&
         (earlier == 0 || later - earlier <= slack_ns) &&
         (marks.inode == 0 || marks.inode == status.stx_ino);
}

std::recursive_mutex& CataloguedFiles::mutex_of(const EntryName& where) {
  const uint64_t hash = fs::scatter(where.parent) ^ std::hash<std::string_view>()(where.name);
  return (*name_mutexes_)[hash % name_mutexes_->size()];
}

NameLock CataloguedFiles::lock(const EntryName& name, const EntryName& other) {
  std::recursive_mutex* first = &mutex_of(name);
  std::recursive_mutex* second = &mutex_of(other);
  if (second < first) std::swap(first, second);
  return {std::unique_lock(*first), std::unique_lock(*second)};
}

fs::Result<uint64_t> CataloguedFiles::id_of(const EntryName& where, int fd,
                                            const struct statx& status) {
  const bool in_root = where.parent == catalog_->root_id();
  if (where.name == "." || (where.name == ".." && in_root)) return where.parent;
  if (where.name == "..") {
    if (const auto parent = catalog_->parent_of(where.parent)) return *parent;
    return fs::Failure::kStale;
  }
  const FileMarks marks = marks_of(fd, status, quirks_);
  if (const auto known = catalog_->at(where); known && bears(status, known->marks)) {
    struct statx fresh{};
    if (known->marks.inode == 0 && marks.inode != 0 && read_fresh_status(fd, fresh)) {
      catalog_->put(where, known->id, marks_of(fd, fresh, quirks_));
    }
    return known->id;
  }
  std::optional<uint64_t> id;
  if (marks.inode != 0 && marks.type != fs::FileType::kDirectory && status.stx_nlink > 1) {
    id = id_under_other_name(fd, marks.inode);
  }
  if (!id) id = new_catalog_id();
  catalog_->put(where, *id, marks);
  return *id;
}

// The number may have been another file's, so that one must still be there to compare. This takes
// no name's lock, since the caller has one.
std::optional<uint64_t> CataloguedFiles::id_under_other_name(int fd, uint64_t inode) {
  for (const uint64_t id : catalog_->ids_with_inode(inode)) {
    const auto way = catalog_->way_to(id);
    if (!way) continue;
    Descent descent(root_);
    for (const Catalog::Step& step : *way) descent.add(step.name);
    const auto other = descent.finish();
    struct statx status{};
    struct statx other_status{};
    if (other && read_fresh_status(fd, status) && read_fresh_status(other->get(), other_status) &&
        bears(other_status, way->back().file.marks) &&
        are_links_to_one_file(status, other_status)) {
      return id;
    }
  }
  return std::nullopt;
}

void CataloguedFiles::note_removed(const OpenName& name) {
  catalog_->drop(name.where);
  drop_other_spellings(name, false);
}

void CataloguedFiles::note_made(const OpenName& name) {
  catalog_->drop(name.where);
  drop_other_spellings(name, true);
}

void CataloguedFiles::note_linked(const OpenName& name, uint64_t id, fs::FileType type) {
  FileMarks marks{type};
  struct statx status{};
  if (const io::Fd fd = open_afresh(name, status)) marks = marks_of(fd.get(), status, quirks_);
  catalog_->put(name.where, id, marks);
  drop_other_spellings(name, true);
}

void CataloguedFiles::note_moved(const OpenName& from, const OpenName& to, uint64_t inode) {
  const auto moved = catalog_->at(from.where);
  FileMarks marks{moved ? moved->marks.type : fs::FileType::kRegular};
  struct statx status{};
  if (const io::Fd fd = open_afresh(to, status)) marks = marks_of(fd.get(), status, quirks_);
  catalog_->move(from.where, to.where, marks);
  // Some file systems make a file's number from its path.
  if (moved && marks.type == fs::FileType::kDirectory && status.stx_ino != inode) {
    catalog_->forget_inodes_below(moved->id);
  }
  drop_other_spellings(from, false, to.where);
  drop_other_spellings(to, true);
}

// Where case is ignored, a change to one spelling was a change to all. Linux does not say where
// that is, but the directory then lists only one of them.
void CataloguedFiles::drop_other_spellings(const OpenName& name, bool exists,
                                           const EntryName& spared) {
  const std::vector<std::string> others = catalog_->other_spellings(name.where);
  if (others.empty()) return;
  std::set<std::string, std::less<>> unlisted(others.begin(), others.end());
  bool lacks_name = exists;
  const io::Fd stream = reopen(name.directory, O_RDONLY | O_DIRECTORY);
  DirectoryReader reader(stream.get());
  while (const dirent64* entry = reader.next()) {
    unlisted.erase(entry->d_name);
    lacks_name = lacks_name && name.where.name != entry->d_name;
  }
  for (const std::string& other : others) {
    if (spared.parent == name.where.parent && spared.name == other) continue;
    if (lacks_name || unlisted.contains(other)) catalog_->drop({name.where.parent, other});
  }
}

fs::Result<Located> CataloguedFiles::locate(uint64_t id) {
  catalog_->tidy();
  if (id == catalog_->root_id()) {
    io::Fd root = reopen(root_, O_PATH);
    if (!root) return stale_unless_transient();
    return Located{std::move(root)};
  }
  auto found = find(id);
  if (!found) return found.error();
  return Located{std::move(found->fd), found->depth};
}

fs::Result<CataloguedFiles::Found> CataloguedFiles::find(uint64_t id) {
  for (int tried = 0; tried < kMostWaysTried; ++tried) {
    auto way = catalog_->way_to(id);
    if (!way) return fs::Failure::kStale;
    auto found = follow(std::move(*way));
    if (!found) return found.error();
    if (*found) return std::move(**found);
  }
  return fs::Failure::kTryLater;
}

// Nothing if the catalog no longer has this way. A name that has lost its file is dropped, so that
// the next file to have it does not inherit the id.
fs::Result<std::optional<CataloguedFiles::Found>> CataloguedFiles::follow(
    std::vector<Catalog::Step> way) {
  Found found;
  for (Catalog::Step& step : way) {
    const std::lock_guard lock(mutex_of(step.where()));
    const auto file = catalog_->at(step.where());
    if (!file || file->id != step.file.id) return std::optional<Found>();
    io::Fd fd = open_entry(found.fd ? found.fd.get() : root_, step.name.c_str());
    struct statx status{};
    const bool is_there = fd && read_status(fd.get(), status);
    if (!is_there && errno != ENOENT) return stale_unless_transient();
    if (is_there && status.stx_mnt_id != mount_id_) return fs::Failure::kStale;
    if (!is_there || !bears(status, file->marks)) {
      catalog_->drop(step.where());
      return std::optional<Found>();
    }
    found = {std::move(fd), {step.parent, std::move(step.name), *file}, found.depth + 1};
  }
  return std::optional(std::move(found));
}

// The quick way, which allocates nothing.
bool CataloguedFiles::is_where_catalogued(uint64_t id, int fd) {
  PathBuffer root_buffer;
  PathBuffer buffer;
  std::string_view root_path = path_of_descriptor(root_, root_buffer);
  const std::string_view path = path_of_descriptor(fd, buffer);
  if (root_path.empty() || !path.starts_with(root_path)) return false;
  if (root_path == "/") root_path = "";
  const auto file = catalog_->reached_by(id, path.substr(root_path.size()));
  struct statx status{};
  return file && read_status(fd, status) && bears(status, file->marks);
}

fs::Result<void> CataloguedFiles::check_in_place(uint64_t id, int fd) {
  catalog_->tidy();
  if (id == catalog_->root_id() || is_where_catalogued(id, fd)) return {};
  const auto found = find(id);
  if (!found) return found.error();
  // Two files that are both open never share even a made-up inode number.
  struct statx named{};
  struct statx held{};
  if (!read_fresh_status(found->fd.get(), named)) return stale_unless_transient();
  if (read_fresh_status(fd, held)) {
    if (held.stx_ino == named.stx_ino && held.stx_nlink > 0) return {};
  } else if (is_transient(last_failure())) {
    return last_failure();
  }
  // A directory above may just have been renamed, where numbers are made from paths.
  struct statx again{};
  if (!read_fresh_status(found->fd.get(), again) || again.stx_ino != named.stx_ino) {
    return fs::Failure::kStale;
  }
  // A local program has given the name to another file. But FUSE may take two links for two files.
  const Catalog::Step& step = found->step;
  const std::lock_guard lock(mutex_of(step.where()));
  const auto now = catalog_->at(step.where());
  if (now && now->id == id && !now->had_other_names) catalog_->drop(step.where());
  return fs::Failure::kStale;
}

}  // namespace nfs::local
