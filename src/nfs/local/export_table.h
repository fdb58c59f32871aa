// Applies the exports' policies: who gets in, and as whom.
#pragma once

#include "io/loop.h"
#include "nfs/access/caller.h"
#include "nfs/local/operations/admitted_file.h"

namespace nfs::local {

enum class Intent : bool { kLook, kChange };

// Threads: one loop's.
class Gate {
 public:
  explicit Gate(ExportResources& shared) : shared_(shared), exports_(shared.exports) {}

  // Vouches only for the export that the handle claims: resolve() checks the rest.
  io::Task<fs::Result<Request>> admit(const access::Caller& caller, const fs::Handle& handle,
                                      Intent intent);
  // For the export whose name is the longest start of `path`. `below` gets the rest of `path`.
  fs::Result<Request> admit_mount(const access::Caller& caller, std::string_view path,
                                  std::vector<std::string_view>& below);
  // For the second handle of a rename or a link.
  fs::Result<void> check_same_export(const fs::Handle& first, const fs::Handle& second);

 private:
  fs::Result<Request> enter(const access::Caller& caller,
                            const std::shared_ptr<const ExportTable>& table,
                            const ServedExport& served);

  ExportResources& shared_;
  access::WorkerCopy<ExportTable> exports_;
};

}  // namespace nfs::local
