// The asynchronous file interface that every protocol version is served from.
#pragma once

#include <memory>
#include <string>

#include "io/task.h"
#include "nfs/access/caller.h"
#include "nfs/access/export_policy.h"
#include "nfs/fs/open_file.h"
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

struct ExportRoot {
  access::Export settings;
  Handle handle;
};

// A handle, and a caller that was admitted to its export. Only the file system that made it can
// look inside.
//
// Threads: that file system's loop, for one operation at a time.
// Ownership: keep it for one RPC call at most, since it holds the rules as they were at resolve().
class File {
 public:
  virtual ~File() = default;

  // Recycled like coroutine frames, so that a warm call allocates nothing.
  static void* operator new(size_t bytes) { return io::detail::RecycledFrame::operator new(bytes); }
  static void operator delete(void* file, size_t bytes) {
    io::detail::RecycledFrame::operator delete(file, bytes);
  }
};

using FileRef = std::unique_ptr<File>;

// With kChange, a read-only export refuses before anything else can fail or wait.
enum class Intent : uint8_t { kLook, kChange };

// resolve() applies the export's rules, and each operation then acts as the caller's mapped user:
// a protocol handler checks nothing itself. Names come straight from the wire. Whatever changes a
// directory or attributes is on stable storage when it returns.
//
// Threads: one instance serves one loop.
// Ownership: arguments must last until the task ends.
class FileSystem {
 public:
  template <class T>
  using Async = io::Task<Result<T>>;

  virtual ~FileSystem() = default;

  virtual std::vector<access::Export> exports() const = 0;
  virtual std::vector<ExportRoot> export_roots() const = 0;
  // Differs after each reload, and costs next to nothing.
  virtual uint64_t exports_edition() const = 0;
  // `path` is an export's name, or a directory below one.
  virtual Async<Handle> mount(const access::Caller& caller, std::string_view path) = 0;

  // It does not touch the disk. The operation that follows finds the file, in the same trip to a
  // thread as its own work if it needs one, and is the one to say that the handle is stale or
  // forged.
  virtual Async<FileRef> resolve(const access::Caller& caller, const Handle& handle,
                                 Intent intent = Intent::kLook) = 0;
  // From now on `file` is what `open` keeps alive, and is not stale for having lost its last name.
  virtual void keep_alive(const FileRef& file, const OpenFile& open) = 0;

  virtual Async<FileInfo> get_attributes(const FileRef& file, AttributeMask mask) = 0;
  // With a `guard`, only if that is the file's time of last change.
  virtual Async<void> set_attributes(const FileRef& file, const NewAttributes& attributes,
                                     const std::optional<Time>& guard, Change& change) = 0;
  virtual Async<Granted> access(const FileRef& file, Rights wanted) = 0;
  // Null leaves a list as it is; an empty list removes it.
  virtual Async<Attributes> set_acls(const FileRef& file, const Acl* access,
                                     const Acl* defaults) = 0;
  // `into` has room for kMaxPathBytes.
  virtual Async<DataRead> read_link(const FileRef& link, std::span<std::byte> into) = 0;

  // Checks that the caller may use a regular file's data, and that no open file is in the way.
  virtual Async<OpenFile> open(const FileRef& file, DataAccess access, DataAccess deny,
                               OpenFor purpose) = 0;
  // `open` is of the same file, and may be from an earlier call. These three do not check the
  // caller's permission again.
  virtual Async<DataRead> read(const FileRef& file, const OpenFile& open, uint64_t offset,
                               std::span<std::byte> into) = 0;
  virtual Async<DataWritten> write(const FileRef& file, const OpenFile& open, uint64_t offset,
                                   std::span<const std::byte> data, Stability stability,
                                   Change& change) = 0;
  // Makes all of the file's earlier writes stable.
  virtual Async<WriteVerifier> commit(const FileRef& file, const OpenFile& open,
                                      Change& change) = 0;

  virtual Async<Entry> look_up(const FileRef& directory, std::string_view name,
                               std::optional<Attributes>& directory_attributes) = 0;
  virtual Async<Listed> list(const FileRef& directory, Cookie start, Details details,
                             DirectorySink& sink) = 0;
  virtual Async<Created> create(const FileRef& directory, std::string_view name,
                                const NewFile& file, Change& change) = 0;
  virtual Async<void> remove(const FileRef& directory, std::string_view name, Change& change) = 0;
  virtual Async<void> remove_directory(const FileRef& directory, std::string_view name,
                                       Change& change) = 0;
  virtual Async<void> rename(const FileRef& from_directory, std::string_view from_name,
                             const FileRef& to_directory, std::string_view to_name,
                             Change& from_change, Change& to_change) = 0;
  // Gives the file's attributes afterwards.
  virtual Async<Attributes> link(const FileRef& file, const FileRef& directory,
                                 std::string_view name, Change& change) = 0;
};

}  // namespace nfs::fs
