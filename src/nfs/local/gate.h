// Applies the exports' policies: who gets in, and as whom.
#pragma once

#include "io/loop.h"
#include "nfs/access/caller.h"
#include "nfs/local/request.h"

namespace nfs::local {

enum class Intent : bool { kLook, kChange };

// Threads: one loop's.
class Gate final : private ReloadListener {
 public:
  explicit Gate(Shared& shared);
  ~Gate();

  // Vouches only for the export that the handle claims: resolve() checks the rest.
  io::Task<fs::Result<Request>> admit(const access::Caller& caller, const fs::Handle& handle,
                                      Intent intent);
  // For the export whose name is the longest start of `path`. `below` gets the rest of `path`.
  fs::Result<Request> admit_mount(const access::Caller& caller, std::string_view path,
                                  std::vector<std::string_view>& below);
  // For the second handle of a rename or a link.
  fs::Result<void> check_same_export(const fs::Handle& first, const fs::Handle& second);

 private:
  void exports_changed() override { loop_.post(refresh_); }
  const ExportTable& exports();
  fs::Result<const Served*> export_of(const fs::Handle& handle);
  fs::Result<Request> enter(const access::Caller& caller, const Served& served);

  Shared& shared_;
  // This loop's own copy, so that calls share no reference count with other loops.
  std::shared_ptr<const ExportTable> exports_;
  uint64_t exports_version_ = 0;
  io::Loop& loop_ = io::Loop::current();
  // An idle loop must let go of a withdrawn export too, or its file system cannot be unmounted.
  io::Callback refresh_{[this] { exports(); }};
};

}  // namespace nfs::local
