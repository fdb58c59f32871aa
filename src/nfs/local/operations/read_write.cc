// Moving an open file's data. A worker's thread is left only to wait for a disk.
#include <sys/uio.h>

#include "nfs/local/local_file_system.h"
#include "nfs/local/operations/admitted_file.h"
#include "nfs/local/posix/errors.h"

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
size_t read_cached(const CachedFile& file, uint64_t offset, std::span<std::byte> into) {
  const FileSystemQuirks& quirks = file.volume().quirks();
  if (into.empty() || !quirks.quick_status) return 0;
  const int fd = file.data().reader();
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

// Null for a file system that may ask a daemon: io_uring would poll its file on the loop's thread.
io::Ring* ring_for(const Admission& admission, io::Ring* ring) {
  return admission.volume().quirks().quick_status ? ring : nullptr;
}

// This and write_some() move at least one byte, fail, or give 0 at the end of the file.
io::Task<fs::Result<size_t>> read_some(io::Ring* ring, const AdmittedFile& admitted,
                                       uint64_t offset, std::span<std::byte> into) {
  Turn turn = admitted.admission.turn(into.size());
  const bool granted = co_await turn.take();
  if (!granted) co_return fs::Failure::kTryLater;
  const CachedFile& file = *admitted.found().cached;
  const int fd = file.data().reader();
  // On Linux 6.1, an io_uring read of an overlay's file that was copied up after it was opened
  // leaves the overlay busy for good.
  if (ring != nullptr && !file.volume().quirks().overlay) {
    const auto result = co_await ring->read(fd, into, offset);
    co_return bytes_moved(result);
  }
  auto read = [&] {
    drop_kept_groups();
    return bytes_moved(::pread(fd, into.data(), into.size(), static_cast<off_t>(offset)));
  };
  auto bytes = co_await io::offload(admitted.admission.threads(), read);
  co_return std::move(bytes);
}

fs::Result<size_t> write_directly(int fd, uint64_t offset, std::span<const std::byte> data) {
  return bytes_moved(::pwrite(fd, data.data(), data.size(), static_cast<off_t>(offset)));
}

bool writes_at_once(const AdmittedFile& file) {
  const FileSystemQuirks& quirks = file.admission.volume().quirks();
  return quirks.in_memory &&
         !(file.admission.user.needs_switch() && writer_matters(quirks, file.found().attributes));
}

// For a call that has its turn, unless it writes_at_once(). `credentials` are the ring's, and null
// if there is none.
io::Task<fs::Result<size_t>> write_some(io::Ring* ring, RingCredentials* credentials,
                                        const AdmittedFile& file, uint64_t offset,
                                        std::span<const std::byte> data) {
  const User& user = file.admission.user;
  const int fd = file.found().cached->data().writer();
  if (writes_at_once(file)) co_return write_directly(fd, offset, data);
  RingCredentials::PersonalityRef personality;
  if (credentials != nullptr) personality = co_await credentials->personality_of(user.identity());
  if (personality) {
    const io::Ring::WriteClaim claim(*ring, file.admission.served->queue->device());
    if (claim) {
      const auto result = co_await ring->write(fd, data, offset, *personality);
      co_return bytes_moved(result);
    }
  }
  auto write_as_user = [&] { return user.act([&] { return write_directly(fd, offset, data); }); };
  auto bytes = co_await io::offload(file.admission.threads(), write_as_user);
  co_return std::move(bytes);
}

// A reload may have made the export read-only since the file was opened.
fs::Result<void> check_writer(const AdmittedFile& file, const fs::OpenFile& open) {
  if (file.admission.is_read_only()) return fs::Failure::kReadOnly;
  if (!open.may_move_data(fs::DataAccess::kWrite)) return fs::Failure::kAccessDenied;
  return {};
}

}  // namespace

LocalFileSystem::Async<fs::DataRead> LocalFileSystem::read(const fs::FileRef& file,
                                                           const fs::OpenFile& open,
                                                           uint64_t offset,
                                                           std::span<std::byte> into) {
  AdmittedFile& admitted = AdmittedFile::of(file);
  if (!open.may_move_data(fs::DataAccess::kRead)) co_return fs::Failure::kAccessDenied;
  if (!admitted.has_found(open) || admitted.is_outdated()) {
    const auto found = co_await admitted.find_through(open);
    if (!found) co_return found.error();
  }
  const CachedFile& cached = *admitted.found().cached;
  const fs::Attributes& attributes = admitted.found().attributes;
  // Reading no further than the size in hand keeps the data and the attributes in agreement.
  const uint64_t remaining = attributes.size_bytes - std::min(offset, attributes.size_bytes);
  into = into.first(std::min<uint64_t>(into.size(), remaining));

  size_t done = read_cached(cached, offset, into);
  bool truncated = false;
  while (done < into.size() && !truncated) {
    const std::span<std::byte> rest = into.subspan(done);
    io::Ring* const ring = ring_for(admitted.admission, ring_);
    const auto bytes = co_await read_some(ring, admitted, offset + done, rest);
    if (!bytes && done == 0) co_return bytes.error();
    if (!bytes) break;  // The client asks for the rest, and gets the error then.
    truncated = *bytes == 0;
    done += *bytes;
  }

  fs::DataRead result{static_cast<uint32_t>(done), truncated || done == remaining, attributes};
  if (truncated || read_moves_access_time(cached.volume().quirks(), attributes)) {
    const auto now = co_await admitted.attributes_now();
    if (now) result.attributes = *now;
    if (result.attributes.size_bytes > offset + done) result.end_of_file = false;
  }
  co_return result;
}

LocalFileSystem::Async<fs::DataWritten> LocalFileSystem::write(
    const fs::FileRef& file, const fs::OpenFile& open, uint64_t offset,
    std::span<const std::byte> data, fs::Stability stability, fs::Change& change) {
  AdmittedFile& admitted = AdmittedFile::of(file);
  if (auto allowed = check_writer(admitted, open); !allowed) co_return allowed.error();
  if (!admitted.has_found(open)) {
    const auto found = co_await admitted.find_through(open);
    if (!found) co_return found.error();
  }
  if (offset > INT64_MAX - data.size()) co_return fs::Failure::kTooLarge;
  // One turn lasts through the sync, so that a call is never refused after it has written.
  Turn turn = admitted.admission.turn(data.size());
  if (!writes_at_once(admitted)) {
    const bool granted = co_await turn.take();
    if (!granted) co_return fs::Failure::kTryLater;
  }
  CachedFile& cached = *admitted.found().cached;
  auto window = resources_.changes.begin(cached.key(), admitted.found().mark);
  if (!window) co_return window.error();
  const bool needs_syncing = !cached.volume().quirks().in_memory;
  // Read first: a failure from here on may be of this very data.
  const fs::WriteVerifier verifier = resources_.verifier.current();
  const uint64_t earlier_failures = cached.syncs().failures();

  io::Ring* const ring = ring_for(admitted.admission, ring_);
  io::BlockingPool& threads = admitted.admission.threads();
  RingCredentials* credentials = ring != nullptr ? &*ring_credentials_ : nullptr;
  size_t done = 0;
  std::optional<fs::Failure> failure;
  while (done < data.size() && !failure) {
    const std::span<const std::byte> rest = data.subspan(done);
    const auto bytes = co_await write_some(ring, credentials, admitted, offset + done, rest);
    if (bytes && *bytes > 0) {
      done += *bytes;
    } else {
      failure = bytes ? fs::Failure::kIo : bytes.error();
    }
  }
  if (needs_syncing && done > 0) cached.syncs().note_write();

  const auto after = co_await admitted.attributes_in_turn();
  window->close(admitted.found().attributes, after, change);
  // After a short write the client sends the rest, and gets the error then.
  if (failure && done == 0) co_return *failure;

  if (admitted.admission.must_sync() && stability != fs::Stability::kUnstable) {
    const auto synced =
        co_await cached.syncs().sync(cached.data().writer(), stability, ring, threads);
    if (!synced) co_return synced.error();
    if (cached.syncs().failures() != earlier_failures) co_return fs::Failure::kIo;
  }
  co_return fs::DataWritten{static_cast<uint32_t>(done), stability, verifier};
}

LocalFileSystem::Async<fs::WriteVerifier> LocalFileSystem::commit(const fs::FileRef& file,
                                                                  const fs::OpenFile& open,
                                                                  fs::Change& change) {
  AdmittedFile& admitted = AdmittedFile::of(file);
  if (auto allowed = check_writer(admitted, open); !allowed) co_return allowed.error();
  if (!admitted.has_found(open) || admitted.is_outdated()) {
    const auto found = co_await admitted.find_through(open);
    if (!found) co_return found.error();
  }
  CachedFile& cached = *admitted.found().cached;
  if (!admitted.admission.must_sync()) {
    change.after = admitted.found().attributes;
  } else {
    Turn turn = admitted.admission.turn();
    const bool granted = co_await turn.take();
    if (!granted) co_return fs::Failure::kTryLater;
    io::Ring* const ring = ring_for(admitted.admission, ring_);
    io::BlockingPool& threads = admitted.admission.threads();
    const auto synced = co_await cached.syncs().sync(cached.data().writer(),
                                                     fs::Stability::kFileSync, ring, threads);
    if (!synced) co_return synced.error();
    const auto after = co_await admitted.attributes_in_turn();
    if (after) change.after = *after;
  }
  change.before = change.after;  // A commit changes nothing that a client caches by.
  change.atomic = change.after.has_value();
  co_return resources_.verifier.current();
}

}  // namespace nfs::local
