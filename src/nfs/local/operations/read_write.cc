#include "nfs/local/operations/read_write.h"

#include <sys/uio.h>

#include "nfs/local/operations.h"

namespace nfs::local {
namespace {

fs::Result<size_t> bytes_moved(ssize_t status) {
  if (status < 0) return last_failure();
  return static_cast<size_t>(status);
}

fs::Result<size_t> bytes_moved(const io::SysResult<size_t>& result) {
  if (!result) return failure_of(result.error().code);
  return *result;
}

// What can be had without waiting: perhaps a part, perhaps nothing.
size_t read_at_once(const CachedFile& node, uint64_t offset, std::span<std::byte> into) {
  const FileSystemQuirks& quirks = node.volume().quirks();
  if (into.empty() || !quirks.quick_status) return 0;
  const int fd = node.data_fd(Use::kRead);
  const auto position = static_cast<off_t>(offset);
  const iovec memory{into.data(), into.size()};
  const ssize_t bytes = quirks.in_memory ? ::pread(fd, into.data(), into.size(), position)
                                         : ::preadv2(fd, &memory, 1, position, RWF_NOWAIT);
  return static_cast<size_t>(std::max<ssize_t>(bytes, 0));
}

// The usual mount option, relatime, stamps the first read after a change.
bool read_moves_access_time(const FileSystemQuirks& quirks, const fs::Attributes& file) {
  const auto order = [](const fs::Time& time) { return std::pair(time.seconds, time.nanoseconds); };
  return quirks.access_times &&
         order(file.accessed) <= std::max(order(file.modified), order(file.changed));
}

// To the kernel, a writer's identity matters for quotas, reserved blocks and the setuid bits.
bool writer_matters(const FileSystemQuirks& quirks, const fs::Attributes& file) {
  return quirks.quotas || (file.mode & (S_ISUID | S_ISGID)) != 0;
}

io::Task<fs::Result<fs::Attributes>> attributes_now(const CachedFile& node) {
  auto read = [&] { return node.attributes(); };
  auto attributes = co_await call(node.volume().quirks().quick_status, read);
  co_return std::move(attributes);
}

}  // namespace

bool runs_on_loop(const Request& request, const fs::Handle& handle) {
  return never_blocks(request, handle) && !request.switches_user();
}

DataPath::DataPath(ExportResources& shared) : shared_(shared) {
  if (ring_ != nullptr) personalities_.emplace(*ring_, shared.self);
}

DataPath::Async<fs::Attributes> DataPath::get_attributes(const Request& request,
                                                         const fs::Handle& handle) {
  if (const auto file = resolve_at_once(request, handle)) co_return file->attributes;
  auto find = [&] { return resolve(request, handle); };
  const auto file = co_await call(runs_on_loop(request, handle), find);
  if (!file) co_return file.error();
  co_return file->attributes;
}

DataPath::Async<fs::Granted> DataPath::access(const Request& request, const fs::Handle& handle,
                                              fs::Rights wanted) {
  if (const auto file = resolve_at_once(request, handle);
      file && file->node->permissions_loaded()) {
    const fs::FileType type = file->attributes.type;
    const Modes allowed = co_await permissions_.ask(request, *file, modes_for(type, wanted));
    co_return fs::Granted{rights_from(request, type, wanted, allowed), file->attributes};
  }
  auto ask = [&]() -> fs::Result<fs::Granted> {
    const auto file = resolve(request, handle);
    if (!file) return file.error();
    file->node->load_permissions();
    const fs::FileType type = file->attributes.type;
    const Modes allowed = ask_kernel(request, *file->node, modes_for(type, wanted));
    return fs::Granted{rights_from(request, type, wanted, allowed), file->attributes};
  };
  auto granted = co_await call(runs_on_loop(request, handle), ask);
  co_return std::move(granted);
}

DataPath::Async<fs::Entry> DataPath::look_up(const Request& request, const fs::Handle& directory,
                                             std::string_view name,
                                             std::optional<fs::Attributes>& directory_attributes) {
  if (const auto parent = resolve_at_once(request, directory);
      parent && parent->attributes.type == fs::FileType::kDirectory) {
    bool may_search = request.owns(parent->attributes) && (parent->attributes.mode & S_IXUSR) != 0;
    if (!may_search && parent->node->permissions_loaded()) {
      const Modes modes = co_await permissions_.ask(request, *parent, mode_bit(X_OK));
      may_search = modes != 0;
    }
    if (may_search) {
      directory_attributes = parent->attributes;
      auto entry = operations::look_up_at_once(request, *parent->node, name);
      if (entry) co_return std::move(*entry);
    }
  }
  auto find = [&] { return operations::look_up(request, directory, name, directory_attributes); };
  auto entry = co_await io::offload(find);
  co_return std::move(entry);
}

DataPath::Async<FoundFile> DataPath::open(const Request& request, const fs::Handle& handle,
                                          Use use) {
  // open_for(), where it need not leave the loop.
  if (auto file = resolve_at_once(request, handle);
      file && file->attributes.type == fs::FileType::kRegular &&
      (file->node->data_fd(use) >= 0 || never_blocks(request, handle))) {
    bool allowed = request.owns(file->attributes);
    if (!allowed && file->node->permissions_loaded()) {
      const Modes any_of = use == Use::kRead ? mode_bit(R_OK) | mode_bit(X_OK) : mode_bit(W_OK);
      const Modes modes = co_await permissions_.ask(request, *file, any_of);
      allowed = modes != 0;
    }
    if (allowed && file->node->open_data(use)) co_return std::move(*file);
  }
  auto prepare = [&]() -> fs::Result<FoundFile> {
    auto file = resolve(request, handle);
    if (!file) return file;
    if (const auto fd = open_for(request, *file, use); !fd) return fd.error();
    return file;
  };
  auto file = co_await call(runs_on_loop(request, handle), prepare);
  co_return std::move(file);
}

DataPath::Async<size_t> DataPath::read_some(const CachedFile& node, uint64_t offset,
                                            std::span<std::byte> into) {
  const int fd = node.data_fd(Use::kRead);
  // On Linux 6.1, an io_uring read of an overlay's file that was copied up after it was opened
  // leaves the overlay busy for good.
  if (ring_ != nullptr && !node.volume().quirks().overlay) {
    const auto result = co_await ring_->read(fd, into, offset);
    co_return bytes_moved(result);
  }
  auto read = [&] {
    return bytes_moved(::pread(fd, into.data(), into.size(), static_cast<off_t>(offset)));
  };
  auto bytes = co_await io::offload(read);
  co_return std::move(bytes);
}

DataPath::Async<fs::DataRead> DataPath::read(const Request& request, const fs::Handle& handle,
                                             uint64_t offset, std::span<std::byte> into) {
  const auto file = co_await open(request, handle, Use::kRead);
  if (!file) co_return file.error();
  const CachedFile& node = *file->node;
  // Reading no further than the size in hand keeps the data and the attributes in agreement.
  const uint64_t remaining =
      file->attributes.size_bytes - std::min(offset, file->attributes.size_bytes);
  into = into.first(std::min<uint64_t>(into.size(), remaining));

  size_t done = read_at_once(node, offset, into);
  bool truncated = false;
  while (done < into.size() && !truncated) {
    const std::span<std::byte> rest = into.subspan(done);
    const auto bytes = co_await read_some(node, offset + done, rest);
    if (!bytes && done == 0) co_return bytes.error();
    if (!bytes) break;  // The client asks for the rest, and gets the error then.
    truncated = *bytes == 0;
    done += *bytes;
  }

  fs::DataRead result{static_cast<uint32_t>(done), truncated || done == remaining,
                      file->attributes};
  if (truncated || read_moves_access_time(node.volume().quirks(), file->attributes)) {
    const auto now = co_await attributes_now(node);
    if (now) result.attributes = *now;
    if (result.attributes.size_bytes > offset + done) result.end_of_file = false;
  }
  co_return result;
}

DataPath::Async<size_t> DataPath::write_some(const Request& request, const FoundFile& file,
                                             uint64_t offset, std::span<const std::byte> data) {
  const FileSystemQuirks& quirks = request.volume().quirks();
  const int fd = file.node->data_fd(Use::kWrite);
  const auto write = [&] {
    return bytes_moved(::pwrite(fd, data.data(), data.size(), static_cast<off_t>(offset)));
  };
  if (quirks.in_memory && !(request.switches_user() && writer_matters(quirks, file.attributes))) {
    co_return write();
  }
  RingCredentials::Lease personality;
  if (personalities_) personality = co_await personalities_->lease(request.identity);
  if (personality) {
    const auto result = co_await ring_->write(fd, data, offset, 0, *personality);
    co_return bytes_moved(result);
  }
  auto write_as_caller = [&] { return request.as_caller(write); };
  auto bytes = co_await io::offload(write_as_caller);
  co_return std::move(bytes);
}

DataPath::Async<fs::DataWritten> DataPath::write(const Request& request, const fs::Handle& handle,
                                                 uint64_t offset, std::span<const std::byte> data,
                                                 fs::Stability stability, fs::Change& change) {
  state::ChangeWindow window(shared_.changes, claimed_inode(handle));
  const auto file = co_await open(request, handle, Use::kWrite);
  if (!file) co_return file.error();
  if (offset > INT64_MAX - data.size()) co_return fs::Failure::kTooLarge;
  CachedFile& node = *file->node;
  const bool needs_syncing = !request.volume().quirks().in_memory;
  // Read first: a failure from here on may be of this very data.
  const fs::WriteVerifier verifier = shared_.verifier.current();
  const uint64_t earlier_failures = node.syncs().failures();

  size_t done = 0;
  std::optional<fs::Failure> failure;
  while (done < data.size() && !failure) {
    const std::span<const std::byte> rest = data.subspan(done);
    const auto bytes = co_await write_some(request, *file, offset + done, rest);
    if (bytes && *bytes > 0) {
      done += *bytes;
    } else {
      failure = bytes ? fs::Failure::kIo : bytes.error();
    }
  }
  if (needs_syncing && done > 0) node.syncs().note_write();

  const auto after = co_await attributes_now(node);
  if (after) change.after = *after;
  if (window.close() && after) change.before = file->attributes;
  // After a short write the client sends the rest, and gets the error then.
  if (failure && done == 0) co_return *failure;

  if (needs_syncing && stability != fs::Stability::kUnstable) {
    const auto synced = co_await node.syncs().sync(node.data_fd(Use::kWrite), stability);
    if (!synced) co_return synced.error();
    if (node.syncs().failures() != earlier_failures) co_return fs::Failure::kIo;
  }
  co_return fs::DataWritten{static_cast<uint32_t>(done), stability, verifier};
}

DataPath::Async<fs::WriteVerifier> DataPath::commit(const Request& request,
                                                    const fs::Handle& handle, fs::Change& change) {
  const auto file = co_await open(request, handle, Use::kWrite);
  if (!file) co_return file.error();
  CachedFile& node = *file->node;
  if (request.volume().quirks().in_memory) {
    change.after = file->attributes;
  } else {
    const auto synced =
        co_await node.syncs().sync(node.data_fd(Use::kWrite), fs::Stability::kFileSync);
    if (!synced) co_return synced.error();
    const auto after = co_await attributes_now(node);
    if (after) change.after = *after;
  }
  change.before = change.after;  // A commit changes nothing that a client caches by.
  co_return shared_.verifier.current();
}

}  // namespace nfs::local
