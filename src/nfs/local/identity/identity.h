// Who a call acts as, and switching one thread to that user.
#pragma once

#include <linux/capability.h>

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "nfs/access/squashing.h"
#include "nfs/fs/types.h"

namespace nfs::local {

// The server's own credentials.
struct ServerIdentity {
  using Capabilities = std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3>;

  static ServerIdentity of_this_thread();

  uint32_t uid = 0;
  uint32_t gid = 0;
  std::vector<uint32_t> groups;
  Capabilities capabilities{};
  bool can_switch = false;  // If not, every call acts as the server.
  // Whether leaving effective uid 0 takes all its capabilities away, and returning gives them back.
  bool is_plain_root = false;
};

using access::Identity;

// Whether acting as `identity` is any different from acting as the server.
bool needs_switch(const ServerIdentity& server, const Identity& identity);

// While this lasts, the kernel takes the thread for `identity`. Unless that is root, the thread
// has no capabilities, so quotas and reserved blocks apply. Never hold one across a co_await.
//
// It refuses on a worker's thread. The kernel lets a thread write to an RDMA descriptor only while
// it has the very credentials that opened it, and switching back makes new ones.
class ActingAs {
 public:
  ActingAs(const ServerIdentity& server, const Identity& identity);
  ActingAs(const ActingAs&) = delete;
  ~ActingAs();

  // False if the kernel refused, as it does an id that a user namespace lacks. Do nothing then.
  explicit operator bool() const { return !failure_; }
  fs::Failure failure() const { return *failure_; }

 private:
  const ServerIdentity& server_;
  bool switched_;
  std::optional<fs::Failure> failure_;
};

// While this lasts, and if `wanted`, ActingAs takes two system calls in place of twelve when it has
// the same user as the last time on this thread. It changes only the effective uid, and the thread
// keeps that user's groups afterwards. So it is only for file systems on which root's groups play
// no part, as they may where a daemon or another machine decides.
class QuickSwitching {
 public:
  QuickSwitching(const ServerIdentity& server, bool wanted);
  QuickSwitching(const QuickSwitching&) = delete;
  ~QuickSwitching();
};

// Gives the thread the server's groups again, if QuickSwitching has left it a caller's. A thread of
// the exports calls it before other work as the server, and before it starts a thread. It does
// nothing while an ActingAs lasts.
void drop_kept_groups();

// The user that one call acts as.
class User {
 public:
  User(const ServerIdentity& server, Identity identity)
      : server_(&server), identity_(std::move(identity)) {}

  const Identity& identity() const { return identity_; }
  void replace_groups(std::shared_ptr<const std::vector<uint32_t>> groups) {
    identity_.replace_groups(std::move(groups));
  }

  bool is_root() const { return identity_.uid() == 0; }
  bool owns(const fs::Attributes& file) const { return identity_.uid() == file.uid; }
  bool is_in_group(uint32_t gid) const;
  // Whether it has the capability to read and write whatever a mode says.
  bool overrides_modes() const;
  // If so, act() is not for a worker's thread.
  bool needs_switch() const { return local::needs_switch(*server_, identity_); }

  // Calls `work`, which returns an fs::Result, with this user's credentials.
  template <class Function>
  auto act(const Function& work) const -> decltype(work()) {
    const ActingAs acting(*server_, identity_);
    if (!acting) return acting.failure();
    return work();
  }

 private:
  const ServerIdentity* server_;
  Identity identity_;
};

// While this lasts, the thread's umask is 0, since clients have applied their own. Other threads
// keep theirs.
class WithoutUmask {
 public:
  WithoutUmask();
  WithoutUmask(const WithoutUmask&) = delete;
  ~WithoutUmask();

  // False where a sandbox keeps a thread from having a umask of its own.
  explicit operator bool() const { return previous_.has_value(); }

 private:
  std::optional<unsigned> previous_;
};

}  // namespace nfs::local
