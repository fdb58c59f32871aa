// The file in which a catalog outlasts the server. docs/internals/stored-formats.md has the format.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "io/fd.h"
#include "io/time.h"
#include "nfs/fs/types.h"
#include "nfs/local/handles/handle_key.h"

namespace nfs::local {

// What tells a file from another that a local program puts in its place. 0 is "not known".
struct FileMarks {
  bool operator==(const FileMarks&) const = default;

  fs::FileType type = fs::FileType::kRegular;
  uint64_t inode = 0;
  uint64_t born_ns = 0;
};

// A name in the directory with the id `parent`. It does not own the text.
struct EntryName {
  uint64_t parent = 0;
  std::string_view name;
};

// Says which file has a name from now on. An id of 0 says that none has.
struct CatalogRecord {
  EntryName where;
  uint64_t id = 0;
  FileMarks marks;
  bool in_use = false;
};

// A log of records, which is rewritten when it has doubled. An old record would mislead without
// those that follow it, so when one cannot be written all are given up, until a rewrite succeeds.
//
// One thread at a time; it blocks.
class CatalogFile {
 public:
  using Visit = std::function<void(const CatalogRecord&)>;

  // `source` stands for the disk or folder that the records are about.
  CatalogFile(std::string path, const HandleKey& key, uint64_t source, const fs::Handle& root)
      : path_(std::move(path)), key_(key), source_(source), root_(root) {}

  // Visits nothing if the file is damaged or about another source. Call rewrite() next.
  io::Result<void> load(const Visit& visit);
  // The one that the file was first made with.
  const fs::Handle& root() const { return root_; }
  uint64_t source() const { return source_; }

  std::string encode(const CatalogRecord& record) const;
  void append(std::string_view records);
  bool wants_rewrite() const;
  // Call it as the server. `next_records` ends with an empty piece. If there is no room for a new
  // file, the old one goes on.
  void rewrite(const std::function<std::string()>& next_records);
  bool was_deleted() const;
  // Leaves the file alone from now on.
  void abandon();

  // For fdatasync, which can then run while others append. Null if nothing is being kept.
  std::shared_ptr<const io::Fd> descriptor() const { return fd_; }
  void give_up(std::string_view why);

 private:
  std::string sealed(std::string_view text) const;
  std::optional<std::string_view> unsealed(std::string_view record) const;
  std::optional<CatalogRecord> decode(std::string_view record) const;
  io::Result<bool> load_header(std::string_view record);
  io::Result<void> load_records(const Visit& visit);
  void note_damage() const;

  const std::string path_;
  const HandleKey key_;
  const uint64_t source_;
  fs::Handle root_;
  std::shared_ptr<const io::Fd> fd_;
  size_t header_bytes_ = 0;
  size_t bytes_ = 0;
  size_t rewritten_bytes_ = 0;
  bool is_up_to_date_ = false;      // The file is whole, and about this source.
  io::Clock::time_point retry_at_;  // After a failure.
};

}  // namespace nfs::local
