// Which parts of an open file take up space: allocating, making holes, and finding them.
#include <fcntl.h>

#include "nfs/local/local_file_system.h"
#include "nfs/local/operations/admitted_file.h"
#include "nfs/local/operations/edit.h"
#include "nfs/local/operations/open.h"
#include "nfs/local/posix/errors.h"

namespace nfs::local {
namespace {

fs::Result<void> change_space_of(const AdmittedFile& file, const fs::OpenFile& open,
                                 fs::Extent extent, fs::Space space) {
  const Admission& admission = file.admission;
  const auto found = find_opened(file, open, fs::DataAccess::kWrite);
  if (!found) return found.error();
  if (extent.bytes > INT64_MAX || extent.offset > INT64_MAX - extent.bytes) {
    return fs::Failure::kTooLarge;
  }
  {
    const auto window = admission.resources.changes.begin(found->cached->key());
    if (!window) return window.error();
    const int mode = space == fs::Space::kAllocate ? 0 : FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
    auto changed = admission.user.act([&] {
      return checked(::fallocate(found->cached->data().writer(), mode,
                                 static_cast<off_t>(extent.offset),
                                 static_cast<off_t>(extent.bytes)));
    });
    if (!changed) return changed;
  }
  return sync_metadata(admission, *found);
}

fs::Result<fs::Sought> seek_in(const AdmittedFile& file, const fs::OpenFile& open, uint64_t offset,
                               fs::Content content) {
  const auto found = find_opened(file, open, fs::DataAccess::kReadWrite);
  if (!found) return found.error();
  if (offset >= found->attributes.size_bytes) return fs::Failure::kPastEnd;
  // Calls share the descriptor, but none goes by its position.
  const DataDescriptors& data = found->cached->data();
  const int fd = open.may_move_data(fs::DataAccess::kRead) ? data.reader() : data.writer();
  const off_t place = ::lseek(fd, static_cast<off_t>(offset),
                              content == fs::Content::kData ? SEEK_DATA : SEEK_HOLE);
  if (place < 0) return errno == ENXIO ? fs::Failure::kPastEnd : last_failure();
  // To a client, data at the end of the file means that there is none.
  const bool at_end =
      content == fs::Content::kHole && std::cmp_greater_equal(place, found->attributes.size_bytes);
  return fs::Sought{static_cast<uint64_t>(place), at_end};
}

}  // namespace

LocalFileSystem::Async<void> LocalFileSystem::change_space(const fs::FileRef& file,
                                                           const fs::OpenFile& open,
                                                           fs::Extent extent, fs::Space space) {
  const AdmittedFile& admitted = AdmittedFile::of(file);
  return run(admitted.admission, Work::kLong, [&admitted, &open, extent, space] {
    return change_space_of(admitted, open, extent, space);
  });
}

LocalFileSystem::Async<fs::Sought> LocalFileSystem::seek(const fs::FileRef& file,
                                                         const fs::OpenFile& open, uint64_t offset,
                                                         fs::Content content) {
  const AdmittedFile& admitted = AdmittedFile::of(file);
  return run(admitted.admission, Work::kLong, [&admitted, &open, offset, content] {
    return seek_in(admitted, open, offset, content);
  });
}

}  // namespace nfs::local
