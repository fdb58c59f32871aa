// Changing a file's attributes, or a directory's entries. These may block.
#pragma once

#include "nfs/local/operations/admitted_file.h"

namespace nfs::local {

// Puts a file's attributes, and a directory's entries, on stable storage. Never kTryLater.
fs::Result<void> sync_metadata(const Admission& admission, const FoundFile& file);

// A change to one file. Fills in the fs::Change when it is finished or destroyed.
class Edit {
 public:
  Edit(AdmittedFile& file, fs::Change& change) : file_(file), change_(change) {}
  ~Edit() { finish(); }

  // These check that the export may be written, find the file, and pass the change point.
  fs::Result<void> begin();
  fs::Result<void> begin_in_directory();
  const FoundFile& found() const { return file_.found(); }
  CachedFile& cached() const { return *found().cached; }

  void finish();
  // In place of finish(), if nothing has changed, so that clients keep their caches.
  void abandon();
  // Finishes, and then syncs.
  fs::Result<void> commit();

 private:
  AdmittedFile& file_;
  fs::Change& change_;
  std::optional<state::ChangeWindow> window_;
};

}  // namespace nfs::local
