// Moving data from one open file to another without a client's help (RFC 7862, 15.2 and 15.13).
#include <linux/fs.h>
#include <sys/ioctl.h>

#include "nfs/local/files/range_copier.h"
#include "nfs/local/local_file_system.h"
#include "nfs/local/operations/admitted_file.h"
#include "nfs/local/operations/edit.h"
#include "nfs/local/operations/open.h"
#include "nfs/local/posix/errors.h"

namespace nfs::local {
namespace {

struct CheckedTransfer {
  FoundFile from;
  FoundFile to;
  uint64_t bytes = 0;
};

fs::Result<CheckedTransfer> check_transfer(const fs::Transfer& transfer) {
  // The call has a turn at one file system, and must not wait for another in it.
  const auto device_of = [](const fs::FileRef& file) {
    return AdmittedFile::of(file).admission.served->queue->device();
  };
  if (device_of(transfer.from) != device_of(transfer.to)) return fs::Failure::kCrossDevice;
  auto to = find_opened(AdmittedFile::of(transfer.to), transfer.to_open, fs::DataAccess::kWrite);
  if (!to) return to.error();
  auto from =
      find_opened(AdmittedFile::of(transfer.from), transfer.from_open, fs::DataAccess::kRead);
  if (!from) return from.error();

  const uint64_t size_bytes = from->attributes.size_bytes;
  if (transfer.from_offset > size_bytes || transfer.bytes > size_bytes - transfer.from_offset) {
    return fs::Failure::kInvalid;
  }
  const uint64_t bytes = transfer.bytes != 0 ? transfer.bytes : size_bytes - transfer.from_offset;
  if (transfer.to_offset > INT64_MAX - bytes) return fs::Failure::kTooLarge;
  const auto [lower, higher] = std::minmax(transfer.from_offset, transfer.to_offset);
  if (from->cached->key() == to->cached->key() && higher - lower < bytes) {
    return fs::Failure::kInvalid;
  }
  return CheckedTransfer{std::move(*from), std::move(*to), bytes};
}

fs::Result<fs::Copied> copy_range(const fs::Transfer& transfer) {
  const Admission& admission = AdmittedFile::of(transfer.to).admission;
  const auto files = check_transfer(transfer);
  if (!files) return files.error();
  // Read first: a failure from here on may be of this very data.
  const fs::WriteVerifier verifier = admission.resources.verifier.current();
  if (files->bytes == 0) return fs::Copied{0, verifier};

  CachedFile& target = *files->to.cached;
  const auto window = admission.resources.changes.begin(target.key());
  if (!window) return window.error();
  RangeCopier copier(
      {files->from.cached->data().reader(), transfer.from_offset, files->from.attributes},
      {target.data().writer(), transfer.to_offset, files->to.attributes}, files->bytes);
  const auto bytes = admission.user.act([&] { return copier.copy_some(); });
  if (!bytes) return bytes.error();
  if (!target.volume().quirks().in_memory) target.syncs().note_write();
  return fs::Copied{*bytes, verifier};
}

fs::Result<void> clone_range(const fs::Transfer& transfer) {
  const Admission& admission = AdmittedFile::of(transfer.to).admission;
  const auto files = check_transfer(transfer);
  if (!files) return files.error();
  {
    const auto window = admission.resources.changes.begin(files->to.cached->key());
    if (!window) return window.error();
    const file_clone_range range{.src_fd = files->from.cached->data().reader(),
                                 .src_offset = transfer.from_offset,
                                 .src_length = transfer.bytes,
                                 .dest_offset = transfer.to_offset};
    auto cloned = admission.user.act(
        [&] { return checked(::ioctl(files->to.cached->data().writer(), FICLONERANGE, &range)); });
    if (!cloned) return cloned;
  }
  // The source's metadata has changed too: its blocks are shared now.
  auto synced = sync_metadata(admission, files->to);
  return synced ? sync_metadata(AdmittedFile::of(transfer.from).admission, files->from) : synced;
}

}  // namespace

LocalFileSystem::Async<fs::Copied> LocalFileSystem::copy(const fs::Transfer& transfer) {
  return run(AdmittedFile::of(transfer.to).admission, Work::kLong,
             [transfer] { return copy_range(transfer); });
}

LocalFileSystem::Async<void> LocalFileSystem::clone(const fs::Transfer& transfer) {
  return run(AdmittedFile::of(transfer.to).admission, Work::kLong,
             [transfer] { return clone_range(transfer); });
}

}  // namespace nfs::local
