// Who a call acts as, and switching one thread to that user.
#pragma once

#include <linux/capability.h>

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "nfs/access/squashing.h"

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
};

using access::Identity;

// Whether acting as `identity` is any different from acting as the server.
bool needs_switch(const ServerIdentity& self, const Identity& identity);

// For a loop's thread. The kernel lets a thread write to an RDMA descriptor only while it has the
// very credentials that opened it, and switching back makes new ones. ActingAs then refuses.
void keep_this_threads_credentials();

// While this lasts, the kernel takes the thread for `identity`. Unless that is root, the thread
// has no capabilities, so quotas and reserved blocks apply. Never hold one across a co_await.
class ActingAs {
 public:
  ActingAs(const ServerIdentity& self, const Identity& identity);
  ActingAs(const ActingAs&) = delete;
  ~ActingAs();

  // False if the kernel refused, as it does an id that a user namespace lacks. Do nothing then.
  explicit operator bool() const { return succeeded_; }

 private:
  const ServerIdentity& self_;
  bool switched_;
  bool succeeded_ = true;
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
