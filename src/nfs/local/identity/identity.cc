#include "nfs/local/identity/identity.h"

#include <sched.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "io/log.h"
#include "nfs/local/posix/transient.h"
#include "nfs/local/worker_thread.h"

namespace nfs::local {
namespace {

struct ThreadState {
  bool switches_quickly = false;
  bool is_switched = false;
  const ServerIdentity* displaced_server = nullptr;  // Null unless it keeps a caller's groups.
  std::optional<Identity> groups_of;                 // None if it is not known whose they are.
};
thread_local ThreadState this_thread;

// glibc's setgroups would change every thread.
bool set_thread_groups(std::span<const uint32_t> groups) {
#ifdef SYS_setgroups32
  return ::syscall(SYS_setgroups32, groups.size(), groups.data()) == 0;
#else
  return ::syscall(SYS_setgroups, groups.size(), groups.data()) == 0;
#endif
}

bool set_thread_effective_uid(uint32_t uid) {
#ifdef SYS_setresuid32
  constexpr long kCall = SYS_setresuid32;
#else
  constexpr long kCall = SYS_setresuid;
#endif
  constexpr uint32_t kKeep = UINT32_MAX;
  errno = EINVAL;
  return uid != kKeep && ::syscall(kCall, kKeep, uid, kKeep) == 0;
}

bool set_thread_capabilities(const ServerIdentity::Capabilities& capabilities) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  return ::syscall(SYS_capset, &header, capabilities.data()) == 0;
}

// These calls report no errors. Given an invalid id, they return the present one.
bool try_thread_ids(uint32_t uid, uint32_t gid) {
  ::setfsgid(gid);
  ::setfsuid(uid);
  return static_cast<uint32_t>(::setfsgid(UINT32_MAX)) == gid &&
         static_cast<uint32_t>(::setfsuid(UINT32_MAX)) == uid;
}

// Only a second try tells a shortage of memory from an id that is not allowed.
bool set_thread_ids(uint32_t uid, uint32_t gid) {
  for (int tries = 0; tries < 2; ++tries) {
    if (try_thread_ids(uid, gid)) return true;
  }
  errno = EPERM;
  return false;
}

bool drop_thread_capabilities(ServerIdentity::Capabilities capabilities) {
  for (auto& word : capabilities) word.effective = 0;
  return set_thread_capabilities(capabilities);
}

bool switch_quickly(const ServerIdentity& server, const Identity& identity) {
  if (this_thread.groups_of != identity) {
    this_thread.displaced_server = &server;
    this_thread.groups_of.reset();
    if (!set_thread_groups(identity.groups()) || !set_thread_ids(server.uid, identity.gid())) {
      return false;
    }
    this_thread.groups_of = identity;
  }
  return set_thread_effective_uid(identity.uid());
}

// The server had these credentials, so only memory can be lacking.
template <class Attempt>
void take_back(const Attempt& attempt) {
  const int saved_errno = errno;
  const auto try_once = [&]() -> fs::Result<void> {
    if (attempt()) return {};
    return fs::Failure::kTryLater;
  };
  if (!despite_shortage(try_once)) {
    // Later calls on this thread would run with this caller's rights. Clients ride out a restart.
    io::log(io::LogLevel::kError, "cannot take back the server's own credentials; stopping");
    std::abort();
  }
  errno = saved_errno;
}

void take_back_everything(const ServerIdentity& server) {
  take_back([&] {
    return set_thread_ids(server.uid, server.gid) && set_thread_capabilities(server.capabilities) &&
           set_thread_groups(server.groups);
  });
  this_thread.displaced_server = nullptr;
  this_thread.groups_of.reset();
}

bool is_plain_root(const ServerIdentity& server) {
  const auto is_all_in_effect = [](const auto& word) { return word.effective == word.permitted; };
  return server.uid == 0 && ::getuid() == 0 && ::prctl(PR_GET_SECUREBITS) == 0 &&
         (server.capabilities[0].effective & CAP_TO_MASK(CAP_DAC_OVERRIDE)) != 0 &&
         std::ranges::all_of(server.capabilities, is_all_in_effect);
}

}  // namespace

ServerIdentity ServerIdentity::of_this_thread() {
  ServerIdentity server{.uid = ::geteuid(), .gid = ::getegid()};
  server.groups.resize(std::max(::getgroups(0, nullptr), 0));
  server.groups.resize(
      std::max(::getgroups(static_cast<int>(server.groups.size()), server.groups.data()), 0));
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  ::syscall(SYS_capget, &header, server.capabilities.data());
  constexpr uint32_t kNeeded = CAP_TO_MASK(CAP_SETUID) | CAP_TO_MASK(CAP_SETGID);
  if ((server.capabilities[0].effective & kNeeded) != kNeeded) return server;
  // A user namespace may forbid this. Trying it here would replace this thread's credentials.
  std::thread([&] { server.can_switch = set_thread_groups(server.groups); }).join();
  server.is_plain_root = local::is_plain_root(server);
  return server;
}

bool needs_switch(const ServerIdentity& server, const Identity& identity) {
  // Root's capabilities outrank its supplementary groups.
  const bool same_root = server.uid == 0 && identity.uid() == 0 && identity.gid() == server.gid;
  return server.can_switch && !same_root;
}

bool User::is_in_group(uint32_t gid) const {
  const std::span<const uint32_t> groups =
      server_->can_switch ? identity_.groups() : std::span<const uint32_t>(server_->groups);
  return identity_.gid() == gid || std::find(groups.begin(), groups.end(), gid) != groups.end();
}

bool User::overrides_modes() const {
  const bool server_does =
      (server_->capabilities[0].effective & CAP_TO_MASK(CAP_DAC_OVERRIDE)) != 0;
  return server_does && (is_root() || !server_->can_switch);
}

ActingAs::ActingAs(const ServerIdentity& server, const Identity& identity)
    : server_(server), switched_(needs_switch(server, identity)) {
  if (switched_ && on_worker_thread()) {
    switched_ = false;
    failure_ = fs::Failure::kAccessDenied;
  }
  if (!switched_) {
    drop_kept_groups();
    return;
  }
  this_thread.is_switched = true;
  const bool has_switched =
      this_thread.switches_quickly
          ? switch_quickly(server, identity)
          : set_thread_groups(identity.groups()) &&
                set_thread_ids(identity.uid(), identity.gid()) &&
                (identity.uid() == 0 || drop_thread_capabilities(server.capabilities));
  if (has_switched) return;
  failure_ = errno == ENOMEM ? fs::Failure::kTryLater : fs::Failure::kAccessDenied;
}

ActingAs::~ActingAs() {
  if (!switched_) return;
  this_thread.is_switched = false;
  if (!this_thread.switches_quickly) {
    take_back_everything(server_);
  } else if (!failure_) {
    take_back([] { return set_thread_effective_uid(0); });
  }
}

QuickSwitching::QuickSwitching(const ServerIdentity& server, bool wanted) {
  this_thread.switches_quickly = wanted && server.is_plain_root;
  if (!this_thread.switches_quickly) drop_kept_groups();
}

QuickSwitching::~QuickSwitching() { this_thread.switches_quickly = false; }

void drop_kept_groups() {
  if (this_thread.displaced_server == nullptr || this_thread.is_switched) return;
  take_back_everything(*this_thread.displaced_server);
}

WithoutUmask::WithoutUmask() {
  // A thread that is started later shares its starter's umask, so this is needed each time.
  if (::unshare(CLONE_FS) == 0) previous_ = ::umask(0);
}

WithoutUmask::~WithoutUmask() {
  if (previous_) ::umask(*previous_);
}

}  // namespace nfs::local
