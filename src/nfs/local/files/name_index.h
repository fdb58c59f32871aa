// A directory's names in the order of their cookies, and the process's store of such indexes.
#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "io/time.h"
#include "nfs/fs/types.h"

namespace nfs::local {

class NameIndexes;

// The names whose cookies lie in one range: all of them, if they fit.
//
// Threads: one builds it, and after NameIndexes::publish() any may read it.
// Ownership: its memory is charged to the store until it is destroyed.
class NameIndex {
 public:
  struct Entry {
    fs::Cookie cookie;
    uint64_t inode;
    size_t name_start;
  };
  struct Added {
    fs::Cookie cookie;
    uint64_t inode;
    std::string name;
  };

  // A listing needs the names that follow `position`.
  NameIndex(NameIndexes& store, const fs::Handle& directory, fs::Cookie position,
            size_t allowed_bytes);
  NameIndex(const NameIndex&) = delete;
  ~NameIndex();

  // Narrows the range when memory runs out. False if there is none to be had.
  bool add(fs::Cookie cookie, uint64_t inode, std::string_view name);
  void sort();

  std::span<const Entry> after(fs::Cookie position) const;
  const char* name_of(const Entry& entry) const { return &names_[entry.name_start]; }
  fs::Cookie last() const { return last_; }
  bool reaches_the_end() const { return last_ == kLastCookie; }
  // Whether it shows the directory as it is while that has this time of last change.
  bool is_exact_at(const std::optional<fs::Time>& changed) const {
    return changed && exact_at_ == changed;
  }
  void count_listed() { ++listed_; }
  // Whether reading the directory again costs little, beside the listing done from this.
  bool has_paid_off() const;

 private:
  friend class NameIndexes;

  static constexpr fs::Cookie kLastCookie{UINT64_MAX};

  bool covers(fs::Cookie cookie) const { return cookie > first_after_ && cookie <= last_; }
  template <class T>
  bool make_room(std::vector<T>& items, size_t more);
  bool narrow();

  NameIndexes& store_;
  const fs::Handle directory_;
  const fs::Cookie position_;
  const size_t allowed_bytes_;
  fs::Cookie first_after_ = fs::Cookie::kStart;
  fs::Cookie last_ = kLastCookie;
  std::vector<Entry> entries_;
  std::vector<char> names_;  // Each ends with a NUL.
  size_t names_read_ = 0;    // Within the range or not.
  std::atomic<size_t> listed_ = 0;
  std::atomic<size_t> charged_bytes_ = 0;

  // Guarded by the store's mutex. The first two are set once.
  bool is_published_ = false;
  std::optional<fs::Time> exact_at_;
  bool is_finished_ = false;  // The last page that used it read it to its end.
  io::Clock::time_point used_at_;
  std::map<fs::Cookie, Added> added_;  // By the server, since the build began.
};

// Keeps indexes between the pages of a listing, however slowly those come. Thread-safe, and only
// note_added() is for a worker's thread.
class NameIndexes {
 public:
  using Ref = std::shared_ptr<NameIndex>;

  static constexpr size_t kProcessBytes = size_t{128} << 20;
  static NameIndexes& of_process();

  explicit NameIndexes(size_t max_bytes) : max_bytes_(max_bytes) {}

  size_t used_bytes() const { return used_bytes_; }

  // One that has the names after `position`, or null.
  Ref find(const fs::Handle& directory, fs::Cookie position);
  // An empty one, to be built and then published or dropped.
  Ref begin(const fs::Handle& directory, fs::Cookie position);
  void publish(NameIndex& index, const std::optional<fs::Time>& exact_at);
  // Makes it the first to go.
  void note_finished(const Ref& index);

  void drop(const Ref& index);
  void drop_inexact(const fs::Handle& directory, const std::optional<fs::Time>& changed);
  void drop_finished(const fs::Handle& directory);

  void note_added(const fs::Handle& directory, fs::Cookie cookie, uint64_t inode,
                  std::string_view name);
  std::optional<NameIndex::Added> added_after(const NameIndex& index, fs::Cookie position);

 private:
  friend class NameIndex;

  size_t fair_share_bytes() const;
  bool charge_if_free(NameIndex& index, size_t bytes);
  bool charge(NameIndex& index, size_t bytes);
  void refund(NameIndex& index, size_t bytes);
  bool drop_oldest();
  void drop_if(const std::function<bool(const NameIndex&)>& is_unwanted);

  const size_t max_bytes_;
  std::atomic<size_t> used_bytes_ = 0;
  std::mutex mutex_;
  std::list<Ref> by_age_;
};

}  // namespace nfs::local
