// Disk quotas, and who may see them.
#include <fmt/core.h>
#include <linux/dqblk_xfs.h>
#include <sys/quota.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "nfs/local/local_file_system.h"
#include "nfs/local/operations/admitted_file.h"
#include "nfs/local/posix/errors.h"

namespace nfs::local {
namespace {

// rpc.rquotad's rule, which goes by the ids as they are stated. Beyond it, squashed root is not
// root, and a project's quota is for root alone.
bool may_see_quota(const access::Caller& caller, const Admission& admission, fs::QuotaOwner owner) {
  if (!caller.credentials) return false;
  const access::Credentials& stated = *caller.credentials;
  if (stated.uid == 0 && admission.terms.identities.uid(0) == 0) return true;
  if (owner.kind == fs::QuotaKind::kUser) return owner.id == stated.uid;
  return owner.kind == fs::QuotaKind::kGroup &&
         (owner.id == stated.gid ||
          std::find(stated.groups.begin(), stated.groups.end(), owner.id) != stated.groups.end());
}

// XFS's form of the question works on every file system, and on a read-only mount too.
bool ask_for_quota(const CachedFile& file, fs::QuotaOwner owner, fs_disk_quota& quota) {
  const auto command = static_cast<int>(QCMD(Q_XGETQUOTA, static_cast<unsigned>(owner.kind)));
#ifdef SYS_quotactl_fd
  if (::syscall(SYS_quotactl_fd, file.fd(), command, owner.id, &quota) == 0) return true;
  if (errno != ENOSYS) return false;
#endif
  // Before Linux 5.14, the device must be named.
  const std::string device =
      fmt::format("/dev/block/{}:{}", major(file.device()), minor(file.device()));
  return ::quotactl(command, device.c_str(), static_cast<int>(owner.id),
                    reinterpret_cast<char*>(&quota)) == 0;
}

// `deadline` is the low half of a time, which is enough for a difference.
std::optional<int32_t> seconds_until(int32_t deadline) {
  if (deadline == 0) return std::nullopt;
  return static_cast<int32_t>(static_cast<uint32_t>(deadline) -
                              static_cast<uint32_t>(std::time(nullptr)));
}

fs::Result<fs::Quota> read_quota(AdmittedFile& file, fs::QuotaOwner owner) {
  if (auto found = file.find(); !found) return found.error();
  fs_disk_quota quota{};
  if (!ask_for_quota(*file.found().cached, owner, quota)) {
    const fs::Failure failure = last_failure();
    const bool is_kept = failure == fs::Failure::kTryLater || failure == fs::Failure::kNotPermitted;
    return is_kept ? failure : fs::Failure::kNotSupported;
  }
  constexpr uint64_t kBasicBlockBytes = 512;
  return fs::Quota{
      .bytes = {quota.d_bcount * kBasicBlockBytes, quota.d_blk_softlimit * kBasicBlockBytes,
                quota.d_blk_hardlimit * kBasicBlockBytes, seconds_until(quota.d_btimer)},
      .files = {quota.d_icount, quota.d_ino_softlimit, quota.d_ino_hardlimit,
                seconds_until(quota.d_itimer)}};
}

}  // namespace

LocalFileSystem::Async<fs::Quota> LocalFileSystem::get_quota(const access::Caller& caller,
                                                             const fs::FileRef& file,
                                                             fs::QuotaOwner owner) {
  AdmittedFile& admitted = AdmittedFile::of(file);
  if (!may_see_quota(caller, admitted.admission, owner)) co_return fs::Failure::kNotPermitted;
  auto ask = [&] { return read_quota(admitted, owner); };
  auto quota = co_await run_off_loop(admitted.admission, ask);
  co_return std::move(quota);
}

}  // namespace nfs::local
