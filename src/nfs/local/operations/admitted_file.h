// One admitted call, and the steps that operations have in common.
//
// These may block, unless they say otherwise or the volume never_blocks(). They start and end
// with the server's own credentials.
#pragma once

#include "nfs/local/export_resources.h"
#include "nfs/local/posix/status.h"

namespace nfs::local {

struct Request {
  Volume& volume() const { return *served->volume; }
  bool owns(const fs::Attributes& file) const { return identity.uid() == file.uid; }

  // If so, as_caller() is not for a loop's thread.
  bool switches_user() const { return needs_switch(shared->self, identity); }

  // Calls `work`, which returns an fs::Result, with the caller's credentials.
  template <class Work>
  auto as_caller(const Work& work) const -> decltype(work()) {
    const ActingAs acting(shared->self, identity);
    if (!acting) return fs::Failure::kAccessDenied;
    return work();
  }

  ExportResources* shared = nullptr;
  std::shared_ptr<const ServedExport> served;
  Identity identity;
};

// Whether nothing can block in finding `handle`'s file and working on it.
bool never_blocks(const Request& request, const fs::Handle& handle);

fs::Result<FoundFile> resolve(const Request& request, const fs::Handle& handle);
fs::Result<FoundFile> resolve_directory(const Request& request, const fs::Handle& handle);
// Never blocks. Nothing if it takes resolve().
std::optional<FoundFile> resolve_at_once(const Request& request, const fs::Handle& handle);

// A directory's entry, opened with the thread's credentials.
struct Child {
  io::Fd fd;  // O_PATH.
  Identified file;
};
fs::Result<Child> open_child(const CachedFile& directory, const char* name);
// Puts it in the open-file cache, since the client is likely to use it next.
FoundFile keep_open(const Request& request, const CachedFile& directory, Child child);

// Whether the caller may use a regular file's data.
fs::Result<void> check_use(const Request& request, const FoundFile& file, Use use);
// Checks that, and gives the node's descriptor for it.
fs::Result<int> open_for(const Request& request, const FoundFile& file, Use use);
// Whether the thread's credentials allow R_OK, W_OK and X_OK, as far as `mode` has them.
fs::Result<void> check_mode(const CachedFile& node, int mode);
// Like check_mode() for X_OK, but whether or not the mount is noexec. Call it as the caller.
bool may_execute(const Request& request, const CachedFile& node);

// Puts a file's attributes, and a directory's entries, on stable storage.
fs::Result<void> sync_metadata(const Request& request, const FoundFile& file);

// A change to one file. Fills in the Change when it is finished or destroyed.
class Edit {
 public:
  Edit(const Request& request, const fs::Handle& handle, fs::Change& change);
  ~Edit() { finish(); }

  fs::Result<void> open();
  fs::Result<void> open_directory();
  const FoundFile& file() const { return file_; }
  CachedFile& node() const { return *file_.node; }

  void finish();
  // Finishes, and then syncs.
  fs::Result<void> commit();

 private:
  const Request& request_;
  const fs::Handle& handle_;
  fs::Change& change_;
  state::ChangeWindow window_;
  FoundFile file_;
  bool finished_ = false;
};

}  // namespace nfs::local
