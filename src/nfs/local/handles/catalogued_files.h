// Gives files ids and finds them again by their names, where the file system's own ids do not last.
#pragma once

#include <sys/stat.h>

#include "nfs/local/handles/catalog.h"
#include "nfs/local/handles/file_system_quirks.h"
#include "nfs/local/handles/inode_search.h"

namespace nfs::local {

// Held from before a name is opened or changed until the catalog knows the outcome, so that no
// other call sees the file system and the catalog disagree. A thread may take it again.
struct [[nodiscard]] NameLock {
  std::unique_lock<std::recursive_mutex> first;
  std::unique_lock<std::recursive_mutex> second;
};

// A name, with a descriptor of its directory.
struct OpenName {
  int directory = -1;
  EntryName where;
};

// Keeps one export's catalog in step with its file system. Descriptors are O_PATH.
// Thread-safe; it blocks.
class CataloguedFiles {
 public:
  // `root` must stay open, and `quirks` must outlive this.
  CataloguedFiles(std::shared_ptr<Catalog> catalog, int root, uint64_t mount_id,
                  const FileSystemQuirks& quirks)
      : catalog_(std::move(catalog)),
        root_(root),
        mount_id_(mount_id),
        quirks_(quirks),
        name_mutexes_(catalog_->name_mutexes(mount_id)) {}

  // Only those that are known to last.
  static FileMarks marks_of(int fd, const struct statx& status, const FileSystemQuirks& quirks);

  const std::shared_ptr<Catalog>& catalog() const { return catalog_; }

  NameLock lock(const EntryName& name, const EntryName& other);

  // With the name's lock. `fd` is what the name leads to, which may be a dot.
  fs::Result<uint64_t> id_of(const EntryName& where, int fd, const struct statx& status);
  // With the names' locks, once the change is made.
  void note_removed(const OpenName& name);
  void note_made(const OpenName& name);
  void note_linked(const OpenName& name, uint64_t id, fs::FileType type);
  // `inode` is the number that the file system gave the file before.
  void note_moved(const OpenName& from, const OpenName& to, uint64_t inode);

  // Call these two as the server, with no name locked.
  fs::Result<Located> locate(uint64_t id);
  // kStale unless locate() would give the file that `fd` has held open.
  fs::Result<void> check_in_place(uint64_t id, int fd);

 private:
  struct Found {
    io::Fd fd;
    Catalog::Step step;
    unsigned depth = 0;
  };

  bool bears(const struct statx& status, const FileMarks& marks) const;
  std::recursive_mutex& mutex_of(const EntryName& where);
  fs::Result<Found> find(uint64_t id);
  fs::Result<std::optional<Found>> follow(std::vector<Catalog::Step> way);
  std::optional<uint64_t> id_under_other_name(int fd, uint64_t inode);
  bool is_where_catalogued(uint64_t id, int fd);
  void drop_other_spellings(const OpenName& name, bool exists, const EntryName& spared = {});

  const std::shared_ptr<Catalog> catalog_;
  const int root_;
  const uint64_t mount_id_;
  const FileSystemQuirks& quirks_;
  const std::shared_ptr<Catalog::NameMutexes> name_mutexes_;
};

}  // namespace nfs::local
