// Giving a read lease on an open file.
#include "nfs/local/local_file_system.h"
#include "nfs/local/operations/admitted_file.h"
#include "nfs/local/operations/open.h"

namespace nfs::local {
namespace {

fs::Result<std::unique_ptr<fs::ReadLease>> give_lease(const AdmittedFile& file,
                                                      const fs::OpenFile& open,
                                                      const std::function<void()>& on_break) {
  const auto found = find_opened(file, open, fs::DataAccess::kRead);
  if (!found) return found.error();
  // inotify checks permission. Asking first has the ACL loaded where that may block.
  const auto permitted = permitted_of(file.admission, *found, mode_bit(R_OK));
  if (!permitted) return permitted.error();
  auto lease = file.admission.resources.leases.grant(found->cached, on_break);
  if (!lease) return lease;
  // Its removal would have come too early to break the lease.
  const auto now = found->cached->attributes();
  if (!now || now->links == 0) return fs::Failure::kStale;
  return lease;
}

}  // namespace

LocalFileSystem::Async<std::unique_ptr<fs::ReadLease>> LocalFileSystem::lease(
    const fs::FileRef& file, const fs::OpenFile& open, std::function<void()> on_break) {
  const AdmittedFile& admitted = AdmittedFile::of(file);
  if (admitted.admission.served->settings.delegations == access::Delegations::kOff) {
    co_return fs::Failure::kNotSupported;
  }
  const auto allowed = resources_.leases.check(static_cast<const CachedFile&>(*open.pin()));
  if (!allowed) co_return allowed.error();
  auto step = [&] { return give_lease(admitted, open, on_break); };
  auto given = co_await run(admitted.admission, Work::kStatus, step);
  co_return std::move(given);
}

}  // namespace nfs::local
