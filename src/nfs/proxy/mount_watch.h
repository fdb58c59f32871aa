// Tells the log and the audit log of mounts through the proxy, which the upstream may refuse.
#pragma once

#include <map>
#include <mutex>

#include "io/time.h"
#include "rpc/dispatch/call.h"

namespace nfs::proxy {

// NFSv4 has no call for mounting, so this follows each host's walk from the upstream's root.
// Nothing says where a walk ends, so a look-up that fails may also be the first one after a mount.
//
// Thread-safe, since a walk may use several connections.
class MountWatch {
 public:
  // A look-up that comes later than this after the last step is an ordinary one.
  static constexpr auto kLongestStep = std::chrono::seconds(2);
  static constexpr size_t kMaxWalks = 256;

  explicit MountWatch(std::string section) : section_(std::move(section)) {}

  // Each takes a call that has the upstream's reply.
  void see_mount_call(const rpc::Call& call) const;
  void see_compound(const rpc::Call& call);

 private:
  struct Walk {
    std::string handle;
    std::string path;  // Empty at the root.
    io::Clock::time_point ends;
  };

  enum class Step : bool { kMount, kLookUp };

  void note(const rpc::Call& call, Step step, std::string_view path, uint32_t status) const;
  std::optional<std::string> path_at(const io::Host& host, std::string_view handle);
  void advance(const io::Host& host, std::optional<Walk> walk);

  const std::string section_;
  std::atomic<io::Clock::time_point> last_walk_ends_{};
  std::mutex mutex_;
  std::map<io::Host, Walk> walks_;
};

}  // namespace nfs::proxy
