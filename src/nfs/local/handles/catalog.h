// Which name each file of an export has, for a file system that cannot tell its files apart itself.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "nfs/local/handles/catalog_file.h"
#include "nfs/local/handles/eviction_order.h"

namespace nfs::local {

// Unlike the fallback's Places, these are no hints: a file's id means what the catalog says, and
// nothing once it is forgotten. It never touches the export.
//
// Thread-safe. Not for a worker's thread, since it writes its file.
class Catalog {
 public:
  class Memory;
  using NameMutexes = std::array<std::recursive_mutex, 256>;

  struct File {
    uint64_t id = 0;
    FileMarks marks;
    bool had_other_names = false;
  };
  struct Step {
    EntryName where() const { return {parent, name}; }

    uint64_t parent = 0;
    std::string name;
    File file;
  };

  // Gives the one that is open already for `path` and `source`, if there is one. With an empty
  // path, nothing is stored. `root` is used if the file has none. `memory` must outlive it.
  static io::Result<std::shared_ptr<Catalog>> open(const std::string& path, const HandleKey& key,
                                                   uint64_t source, const fs::Handle& root,
                                                   Memory& memory);
  Catalog(const Catalog&) = delete;
  ~Catalog();

  // Loading may outlast the patience of whoever opens the export, and would then do so at every
  // try. This keeps a catalog open until its first tidy(), or for some minutes.
  static void keep_until_used(std::shared_ptr<Catalog> catalog);

  // For all who use it through one mount. A dead mount's calls may never give theirs back.
  std::shared_ptr<NameMutexes> name_mutexes(uint64_t mount_id);

  const fs::Handle& root() const { return file_.root(); }
  uint64_t root_id() const { return root_id_; }

  std::optional<File> at(const EntryName& where);
  std::optional<uint64_t> parent_of(uint64_t id);
  // From the root down to one of the file's names. These two count the way as in use.
  std::optional<std::vector<Step>> way_to(uint64_t id);
  // The file, if `path` is a way to it, in any case of letters. It allocates nothing.
  std::optional<File> reached_by(uint64_t id, std::string_view path);
  // A few of the files that are marked with `inode`.
  std::vector<uint64_t> ids_with_inode(uint64_t inode);
  // The directory's other names that differ only in the case of ASCII letters.
  std::vector<std::string> other_spellings(const EntryName& where);

  // Spares the file's names when room is short.
  void pin(uint64_t id);

  // Call these before another file is moved onto a name, and if that then fails. After a crash in
  // between, the name is no file's, since it may be either's.
  void doubt(const EntryName& where);
  void confirm(const EntryName& where);

  // These two take the name from any file that had it.
  void put(const EntryName& where, uint64_t id, const FileMarks& marks);
  void move(const EntryName& from, const EntryName& to, const FileMarks& marks);
  void drop(const EntryName& where);
  void forget_inodes_below(uint64_t directory);

  // Puts all changes so far on stable storage.
  void sync();
  // Keeps the file from growing for ever. Call it often, as the server.
  void tidy();

 private:
  struct Entry : io::ListNode {
    EntryName where() const { return {parent, name}; }
    CatalogRecord record() const { return {where(), file.id, file.marks, in_use}; }
    size_t bytes() const;

    Catalog* owner = nullptr;
    uint64_t parent = 0;
    std::string name;
    File file;
    bool in_use = false;  // If not, it has only been looked up or listed.
  };
  // Keeps a name's spellings together.
  struct ByName {
    bool operator()(const EntryName& left, const EntryName& right) const;
  };
  using Index = std::set<std::pair<uint64_t, Entry*>>;

  Catalog(CatalogFile file, Memory& memory) : memory_(memory), file_(std::move(file)) {}

  // With the memory's mutex.
  Entry* find(const EntryName& where);
  Entry* with_id(uint64_t id);
  Entry* apply(const CatalogRecord& record);
  void erase(Entry& entry);
  // With the file's mutex.
  void store(std::string_view records);
  void rewrite();

  Memory& memory_;
  uint64_t root_id_ = 0;
  // Guarded by the memory's mutex. A key's text is its entry's.
  std::map<EntryName, std::unique_ptr<Entry>, ByName> entries_;
  Index by_id_;
  Index by_inode_;
  std::set<uint64_t> pinned_;
  std::map<uint64_t, std::weak_ptr<NameMutexes>> name_mutexes_;  // By mount.

  std::atomic<bool> was_used_ = false;

  std::mutex file_mutex_;  // Held throughout a change, and taken before the memory's.
  CatalogFile file_;
  uint64_t changes_ = 0;
  uint64_t synced_changes_ = 0;
};

// The room that all catalogs share.
class Catalog::Memory {
 public:
  static constexpr size_t kProcessBytes = size_t{256} << 20;
  static Memory& of_process();

  explicit Memory(size_t max_bytes) : order_(max_bytes) {}

  size_t used_bytes();

 private:
  friend class Catalog;

  void make_room();

  std::mutex mutex_;
  EvictionOrder<Entry> order_;
};

}  // namespace nfs::local
