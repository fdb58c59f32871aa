#include "nfs/local/posix/descent.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include <sstream>

#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/transient.h"

namespace nfs::local {

bool Descent::add(std::string_view name) {
  if (!failure_ && path_.size() + 1 + name.size() > fs::kMaxPathBytes) follow_path();
  if (failure_) return false;
  if (!path_.empty()) path_ += '/';
  path_ += name;
  return true;
}

fs::Result<io::Fd> Descent::finish() {
  if (!failure_) follow_path();
  if (failure_) return *failure_;
  return std::move(reached_);
}

void Descent::follow_path() {
  if (path_.empty()) return arrive(reopen(here(), O_PATH));
  const open_how how{.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                     .resolve = RESOLVE_NO_XDEV | RESOLVE_NO_SYMLINKS};
  io::Fd fd(static_cast<int>(::syscall(SYS_openat2, here(), path_.c_str(), &how, sizeof how)));
  if (!fd && (errno == ENOSYS || errno == EPERM)) {
    follow_name_by_name();
  } else {
    arrive(std::move(fd));
  }
  path_.clear();
}

void Descent::follow_name_by_name() {
  std::istringstream names(path_);
  for (std::string name; !failure_ && std::getline(names, name, '/');) {
    arrive(open_entry(here(), name.c_str()));
  }
}

void Descent::arrive(io::Fd fd) {
  // ELOOP is a symlink where a directory was.
  if (!fd) failure_ = errno == ELOOP ? fs::Failure::kStale : stale_unless_transient();
  reached_ = std::move(fd);
}

}  // namespace nfs::local
