// The asynchronous file interface that every protocol version is served from.
#pragma once

#include <string>

#include "io/fd.h"
#include "io/task.h"
#include "nfs/access/caller.h"
#include "nfs/access/export_policy.h"
#include "nfs/fs/types.h"

namespace nfs::fs {

// Receives a listing. It may be called on another thread, while the task that asked is suspended.
class DirectorySink {
 public:
  // False if there is no room for `entry`, which ends the listing before it.
  virtual bool add(const DirectoryEntry& entry) = 0;

 protected:
  ~DirectorySink() = default;
};

enum class Details : bool { kNamesOnly, kWithEntries };

// What a lock manager needs of a regular file.
struct LockableFile {
  io::Fd fd;  // An open file description of its own, read-write if the caller may write.
  Attributes attributes;
  bool caller_may_read = false;
  bool caller_may_write = false;
};

// Every operation checks the export's policy, and acts with the caller's mapped identity: a
// protocol handler checks nothing itself. Names come straight from the wire. Whatever changes
// a directory or attributes is on stable storage when it returns.
//
// Threads: one instance serves one loop.
// Ownership: arguments must last until the task ends.
class FileSystem {
 public:
  template <class T>
  using Async = io::Task<Result<T>>;

  virtual ~FileSystem() = default;

  virtual std::vector<access::Export> exports() const = 0;
  // `path` is an export's name, or a directory below one.
  virtual Async<Handle> mount(const access::Caller& caller, std::string_view path) = 0;

  virtual Async<Attributes> get_attributes(const access::Caller& caller, const Handle& file) = 0;
  // With a `guard`, only if that is the file's time of last change.
  virtual Async<void> set_attributes(const access::Caller& caller, const Handle& file,
                                     const NewAttributes& attributes,
                                     const std::optional<Time>& guard, Change& change) = 0;
  virtual Async<Granted> access(const access::Caller& caller, const Handle& file,
                                Rights wanted) = 0;
  virtual Async<Acls> get_acls(const access::Caller& caller, const Handle& file) = 0;
  // Null leaves a list as it is; an empty list removes it.
  virtual Async<Attributes> set_acls(const access::Caller& caller, const Handle& file,
                                     const Acl* access, const Acl* defaults) = 0;

  virtual Async<DataRead> read(const access::Caller& caller, const Handle& file, uint64_t offset,
                               std::span<std::byte> into) = 0;
  // `into` has room for kMaxPathBytes.
  virtual Async<DataRead> read_link(const access::Caller& caller, const Handle& link,
                                    std::span<std::byte> into) = 0;
  virtual Async<DataWritten> write(const access::Caller& caller, const Handle& file,
                                   uint64_t offset, std::span<const std::byte> data,
                                   Stability stability, Change& change) = 0;
  // Makes all of the file's earlier writes stable.
  virtual Async<WriteVerifier> commit(const access::Caller& caller, const Handle& file,
                                      Change& change) = 0;

  virtual Async<Entry> look_up(const access::Caller& caller, const Handle& directory,
                               std::string_view name,
                               std::optional<Attributes>& directory_attributes) = 0;
  virtual Async<Listed> list(const access::Caller& caller, const Handle& directory, Cookie start,
                             Details details, DirectorySink& sink) = 0;
  virtual Async<Entry> create(const access::Caller& caller, const Handle& directory,
                              std::string_view name, const NewFile& file, Change& change) = 0;
  virtual Async<void> remove(const access::Caller& caller, const Handle& directory,
                             std::string_view name, Change& change) = 0;
  virtual Async<void> remove_directory(const access::Caller& caller, const Handle& directory,
                                       std::string_view name, Change& change) = 0;
  virtual Async<void> rename(const access::Caller& caller, const Handle& from_directory,
                             std::string_view from_name, const Handle& to_directory,
                             std::string_view to_name, Change& from_change, Change& to_change) = 0;
  // Gives the file's attributes afterwards.
  virtual Async<Attributes> link(const access::Caller& caller, const Handle& file,
                                 const Handle& directory, std::string_view name,
                                 Change& change) = 0;

  virtual Async<Usage> usage(const access::Caller& caller, const Handle& file) = 0;
  virtual Async<Limits> limits(const access::Caller& caller, const Handle& file) = 0;

  virtual Async<LockableFile> open_for_locking(const access::Caller& caller,
                                               const Handle& file) = 0;
};

}  // namespace nfs::fs
