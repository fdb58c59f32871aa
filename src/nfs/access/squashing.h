// As whom an admitted caller acts.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "nfs/access/caller.h"
#include "nfs/access/export_policy.h"

namespace nfs::access {

// A caller after squashing. Holds as many groups as AUTH_SYS carries without allocating.
class Identity {
 public:
  Identity() = default;
  Identity(uint32_t uid, uint32_t gid) : uid_(uid), gid_(gid) {}
  // A caller that states no credentials is the anonymous user.
  Identity(const std::optional<Credentials>& stated, const IdentityMap& map);

  uint32_t uid() const { return uid_; }
  uint32_t gid() const { return gid_; }
  std::span<const uint32_t> groups() const;
  // `groups` are already squashed.
  void replace_groups(std::shared_ptr<const std::vector<uint32_t>> groups);

  bool operator==(const Identity& other) const;
  // Whether squashing left these credentials as they were.
  bool is(const Credentials& credentials) const;

 private:
  uint32_t uid_ = kNobody;
  uint32_t gid_ = kNobody;
  uint32_t few_count_ = 0;
  std::array<uint32_t, 16> few_groups_{};
  std::shared_ptr<const std::vector<uint32_t>> many_groups_;
};

}  // namespace nfs::access
