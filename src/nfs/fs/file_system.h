// The asynchronous file interface that every protocol version is served from.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "io/task.h"
#include "nfs/access/caller.h"
#include "nfs/access/export_policy.h"
#include "nfs/access/flavors.h"
#include "nfs/fs/open_file.h"
#include "nfs/fs/read_lease.h"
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
  bool is_available = true;  // If not, resolve() gives kTryLater for the handle.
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

// A range of one open file, and where it goes in another, or in the same.
struct Transfer {
  const FileRef& from;
  const OpenFile& from_open;
  uint64_t from_offset;
  const FileRef& to;
  const OpenFile& to_open;
  uint64_t to_offset;
  uint64_t bytes;  // 0: to the end of the source.
};

// With kChange, a read-only export refuses before anything else can fail or wait.
enum class Intent : uint8_t { kLook, kChange };

// resolve() applies the export's rules, and each operation then acts as the caller's mapped user:
// a protocol handler checks nothing itself. Names come straight from the wire. Whatever changes a
// directory or attributes is on stable storage when it returns, unless the rule turns `sync` off.
//
// Threads: one instance serves one loop.
// Ownership: arguments must last until the task ends.
class FileSystem {
 public:
  template <class T>
  using Async = io::Task<Result<T>>;

  virtual ~FileSystem() = default;

  // These two leave out the file systems that only `crossmnt` serves, which look_up() leads into.
  virtual std::vector<access::Export> exports() const = 0;
  virtual std::vector<ExportRoot> export_roots() const = 0;
  // Differs after each change to the exports, and costs next to nothing.
  virtual uint64_t exports_edition() const = 0;
  // Before asking access::rule_for() about exports(). If a rule has a name pattern or a netgroup,
  // it waits a while for the caller's name. mount() and resolve() do that themselves.
  virtual io::Task<> learn_name(const access::Caller& /*caller*/) { co_return; }
  // `path` is an export's name, or a directory below one. Symlinks may not lead out of it.
  virtual Async<Handle> mount(const access::Caller& caller, std::string_view path) = 0;
  // The flavors that the caller's rule takes for this handle. mount() takes any.
  virtual access::Securities securities(const access::Caller& /*caller*/,
                                        const Handle& /*handle*/) {
    return {rpc::Security::kSys};
  }

  // It does not touch the disk, but to open a nested file system that was idle. The operation that
  // follows finds the file, in the same trip to a thread as its own work if it needs one, and is
  // the one to say that the handle is stale or forged.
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

  // On the file's file system. A user may see its own and its groups', and unsquashed root any
  // other. kNotSupported if none is kept.
  virtual Async<Quota> get_quota(const access::Caller& caller, const FileRef& file,
                                 QuotaOwner owner) = 0;

  // Only the "user." namespace can be reached, and names are without that prefix.
  virtual Async<std::vector<std::byte>> get_xattr(const FileRef& file, std::string_view name) = 0;
  // Sorted.
  virtual Async<std::vector<std::string>> list_xattrs(const FileRef& file) = 0;
  virtual Async<void> set_xattr(const FileRef& file, std::string_view name,
                                std::span<const std::byte> value, XattrMode mode,
                                Change& change) = 0;
  virtual Async<void> remove_xattr(const FileRef& file, std::string_view name, Change& change) = 0;

  // Checks that the caller may use a regular file's data, and that no open file is in the way.
  virtual Async<OpenFile> open(const FileRef& file, DataAccess access, DataAccess deny,
                               OpenFor purpose) = 0;
  // Sets what `open` reserves, which is OpenFor::kShare, and at first nothing. It excludes other
  // shares and OpenFor::kClient, but no OpenFor::kData: NFSv3 cannot tell the holder's reads and
  // writes from another's. After a failure nothing has changed. It never blocks.
  virtual Result<void> reserve_share(const FileRef& file, OpenFile& open, DataAccess access,
                                     DataAccess deny) = 0;
  // An open file description of its own, for taking locks by the rights of `open`.
  virtual Async<io::Fd> open_for_locks(const FileRef& file, const OpenFile& open) = 0;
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

  // These go by their open files' access too, and all but copy() are stable when they return.
  virtual Async<void> change_space(const FileRef& file, const OpenFile& open, Extent extent,
                                   Space space) = 0;
  // kPastEnd where lseek gives ENXIO: from the end of the file on, and for data in its last hole.
  virtual Async<Sought> seek(const FileRef& file, const OpenFile& open, uint64_t offset,
                             Content content) = 0;
  // Unstable, like write(). It stops after about 64 MiB of data or half a second, but copies at
  // least a byte if there is one. kInvalid for ranges that overlap, or pass the source's end.
  virtual Async<Copied> copy(const Transfer& transfer) = 0;
  // Makes the two ranges share their blocks.
  virtual Async<void> clone(const Transfer& transfer) = 0;

  // `open` is for reading. It fails if the file is open for writing or is being changed, if there
  // are too many leases, or if local programs' changes could not be seen.
  //
  // `on_break` is called at most once, on any thread, and must not block or destroy a lease. The
  // call may come before this task has ended, or overlap the lease's destructor.
  virtual Async<std::unique_ptr<ReadLease>> lease(const FileRef& file, const OpenFile& open,
                                                  std::function<void()> on_break) = 0;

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
