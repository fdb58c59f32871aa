// The calls that clients make most: attributes, access, look-ups, reads, writes and commits. For a
// file that is already open they leave the loop only to wait for a disk, or to act as a caller
// whose rights are not known.
#pragma once

#include "io/blocking_pool.h"
#include "nfs/local/identity/permission_cache.h"
#include "nfs/local/identity/ring_credentials.h"

namespace nfs::local {

// Calls `work` on this thread if `here`, and otherwise on one that may block.
template <class Work>
io::Task<std::invoke_result_t<Work&>> call(bool here, Work& work) {
  if (here) co_return work();
  auto result = co_await io::offload(work);
  co_return std::move(result);
}

// Whether nothing can block, or change the thread's user, in finding `handle`'s file and working
// on it.
bool runs_on_loop(const Request& request, const fs::Handle& handle);

// Threads: one loop's.
// Ownership: arguments must last until the task ends.
class DataPath {
 public:
  template <class T>
  using Async = io::Task<fs::Result<T>>;

  explicit DataPath(ExportResources& shared);

  Async<fs::Attributes> get_attributes(const Request& request, const fs::Handle& handle);
  Async<fs::Granted> access(const Request& request, const fs::Handle& handle, fs::Rights wanted);
  Async<fs::Entry> look_up(const Request& request, const fs::Handle& directory,
                           std::string_view name,
                           std::optional<fs::Attributes>& directory_attributes);
  Async<fs::DataRead> read(const Request& request, const fs::Handle& handle, uint64_t offset,
                           std::span<std::byte> into);
  Async<fs::DataWritten> write(const Request& request, const fs::Handle& handle, uint64_t offset,
                               std::span<const std::byte> data, fs::Stability stability,
                               fs::Change& change);
  Async<fs::WriteVerifier> commit(const Request& request, const fs::Handle& handle,
                                  fs::Change& change);

 private:
  Async<FoundFile> open(const Request& request, const fs::Handle& handle, Use use);
  // These move at least one byte, fail, or give 0 at the end of the file.
  Async<size_t> read_some(const CachedFile& node, uint64_t offset, std::span<std::byte> into);
  Async<size_t> write_some(const Request& request, const FoundFile& file, uint64_t offset,
                           std::span<const std::byte> data);

  ExportResources& shared_;
  io::Ring* const ring_ = io::Loop::current().ring();
  std::optional<RingCredentials> personalities_;
  PermissionCache permissions_;
};

}  // namespace nfs::local
