#include "nfs/local/operations/edit.h"

#include <fcntl.h>

#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/transient.h"

namespace nfs::local {
namespace {

fs::Result<void> sync_file(const Admission& admission, const FoundFile& file) {
  // Opening a device or a FIFO has effects, and a symlink cannot be opened. For those, and for
  // what the server may not read, only the whole file system can be synced.
  const fs::FileType type = file.attributes.type;
  io::Fd fd;
  if (type == fs::FileType::kRegular || type == fs::FileType::kDirectory) {
    fd = reopen(file.cached->fd(), O_RDONLY | O_NONBLOCK);
  }
  // The change is made, so "try again" would have the client find its own work in the way.
  return despite_shortage([&]() -> fs::Result<void> {
    if ((fd ? ::fsync(fd.get()) : ::syncfs(admission.volume().root_fd())) == 0) return {};
    const int code = errno;
    if (code == EINVAL) return {};  // The file system has no way to sync this.
    admission.resources.verifier.note_failed_sync(code);
    return failure_of(code);
  });
}

}  // namespace

// If a power cut left a catalog and its directories at odds, a handle could reach another file. So
// those are synced whatever the export says, and the catalog last, lest it be ahead.
fs::Result<void> sync_metadata(const Admission& admission, const FoundFile& file) {
  CataloguedFiles* const files = admission.volume().catalogued();
  const bool has_names = files != nullptr && file.attributes.type == fs::FileType::kDirectory;
  if (!admission.must_sync() && !has_names) return {};
  auto synced = sync_file(admission, file);
  if (files != nullptr) files->catalog()->sync();
  return synced;
}

fs::Result<void> Edit::begin() {
  if (file_.admission.is_read_only()) return fs::Failure::kReadOnly;
  if (auto located = file_.find(); !located) return located;
  auto window = file_.admission.resources.changes.begin(cached().key(), found().mark);
  if (!window) return window.error();
  window_.emplace(std::move(*window));
  return {};
}

fs::Result<void> Edit::begin_in_directory() {
  if (auto begun = begin(); !begun) return begun;
  return check_directory(found().attributes);
}

void Edit::finish() {
  if (!window_) return;
  window_->close(found().attributes, cached().attributes(), change_);
  window_.reset();
}

void Edit::abandon() {
  window_->abandon();
  window_.reset();
  change_.before = found().attributes;
  const auto after = attributes_of(file_.admission, cached());
  if (after) change_.after = *after;
  change_.atomic = after && after->change == change_.before->change;
}

fs::Result<void> Edit::commit() {
  finish();
  return sync_metadata(file_.admission, found());
}

}  // namespace nfs::local
