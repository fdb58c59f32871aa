// Listing a directory.
#include <fcntl.h>

#include "nfs/local/local_file_system.h"
#include "nfs/local/operations/admitted_file.h"
#include "nfs/local/operations/child.h"
#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/directory_reader.h"
#include "nfs/local/posix/errors.h"

namespace nfs::local {
namespace {

constexpr size_t kEntriesBetweenYields = 16;

// One reply's worth of a listing. Runs with the caller's credentials.
class Page {
 public:
  Page(const Admission& admission, const FoundFile& directory, fs::Details details,
       fs::DirectorySink& sink)
      : admission_(admission),
        directory_(*directory.cached),
        file_id_mark_(directory.attributes.file_id ^ directory.cached->inode()),
        details_(details),
        sink_(sink) {}

  // These give true at the end of the directory.
  fs::Result<bool> fill_by_offset(int stream, fs::Cookie start) {
    if (::lseek(stream, static_cast<off_t>(start), SEEK_SET) < 0) {
      return errno == ENOMEM || errno == EIO ? last_failure() : fs::Failure::kBadCookie;
    }
    DirectoryReader reader(stream);
    while (const dirent64* entry = reader.next()) {
      if (!add(entry->d_name, entry->d_ino, static_cast<fs::Cookie>(entry->d_off))) return false;
    }
    if (reader.error() != 0) return failure_of(reader.error());
    return true;
  }

  fs::Result<bool> fill_by_hash(int stream, const std::optional<fs::Time>& changed,
                                fs::Cookie start) {
    return directory_.cookies().list(stream, changed, start,
                                     [this](const char* name, uint64_t inode, fs::Cookie next) {
                                       return add(name, inode, next);
                                     });
  }

 private:
  bool add(const char* name, uint64_t inode, fs::Cookie next) {
    if (++entries_ % kEntriesBetweenYields == 0) io::IdlePriority::give_way();
    fs::DirectoryEntry entry{name, inode ^ file_id_mark_, next};
    if (directory_.is_root() && entry.name == "..") entry.file_id = directory_.inode();
    const bool wants_details = details_ != fs::Details::kNamesOnly;
    // With a catalog, only opening the entry gives the id that its attributes will have.
    if (!wants_details && directory_.volume().catalogued() == nullptr) return sink_.add(entry);
    const state::ChangePoint& changes = admission_.resources.changes;
    state::ChangeMark mark = changes.mark(inode);
    auto child = identify(name, inode);
    if (child) {
      // On an overlay, a listing's inode numbers may be a layer's.
      if (child->inode != inode) mark = changes.mark(child->inode);
      fs::Attributes& attributes = child->entry.attributes;
      attributes.change = mark.change_id(attributes.changed);
      if (wants_details) entry.details = &child->entry;
      entry.file_id = attributes.file_id;
    } else if (child.error() == fs::Failure::kCrossDevice) {
      entry.file_id =
          directory_.volume().covered_inode({directory_.inode(), name}, inode) ^ file_id_mark_;
    }
    return sink_.add(entry);
  }

  fs::Result<Identified> identify(const char* name, uint64_t inode) const {
    if (is_plain_entry(admission_, directory_, name)) {
      const auto file = directory_.volume().identify_listed(directory_.fd(), name, inode);
      if (file) return *file;
    }
    const auto child = open_child(directory_, name);
    if (!child) return child.error();
    return child->file;
  }

  const Admission& admission_;
  CachedFile& directory_;
  const uint64_t file_id_mark_;  // Of the directory's subvolume.
  const fs::Details details_;
  fs::DirectorySink& sink_;
  size_t entries_ = 0;
};

fs::Result<fs::Listed> list_page(AdmittedFile& directory, fs::Cookie start, fs::Details details,
                                 fs::DirectorySink& sink) {
  if (auto found = directory.find_directory(); !found) return found.error();
  const Admission& admission = directory.admission;
  const FoundFile& file = directory.found();
  const auto at_end = admission.user.act([&]() -> fs::Result<bool> {
    const io::Fd stream = reopen(file.cached->fd(), O_RDONLY | O_DIRECTORY);
    if (!stream) return last_failure();
    Page page(admission, file, details, sink);
    const FileSystemQuirks& quirks = admission.volume().quirks();
    if (quirks.stable_cookies) return page.fill_by_offset(stream.get(), start);
    // The directory's times may be cached, or be one branch's, or not be kept at all.
    if (!quirks.quick_status) return page.fill_by_hash(stream.get(), std::nullopt, start);
    return page.fill_by_hash(stream.get(), file.attributes.changed, start);
  });
  if (!at_end) return at_end.error();
  return fs::Listed{*at_end, file.attributes};
}

}  // namespace

LocalFileSystem::Async<fs::Listed> LocalFileSystem::list(const fs::FileRef& directory,
                                                         fs::Cookie start, fs::Details details,
                                                         fs::DirectorySink& sink) {
  AdmittedFile& admitted = AdmittedFile::of(directory);
  if (admitted.covered_by != nullptr) return list_covered(admitted, start, sink);
  return run(admitted.admission, Work::kListing,
             [&, start, details] { return list_page(admitted, start, details, sink); });
}

}  // namespace nfs::local
