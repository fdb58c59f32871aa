// Who may use an export or an upstream, and as whom.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nfs/access/client_list.h"
#include "rpc/auth/security.h"

namespace nfs::access {

class RuleSet;

enum class Squash : uint8_t { kRoot, kAll, kNone };

inline constexpr uint32_t kNobody = 65534;

struct IdentityMap {
  Squash squash = Squash::kRoot;
  uint32_t anon_uid = kNobody;
  uint32_t anon_gid = kNobody;

  uint32_t uid(uint32_t stated) const { return map(stated, anon_uid); }
  // For supplementary groups too, except that kAll leaves a caller none of those.
  uint32_t gid(uint32_t stated) const { return map(stated, anon_gid); }

  bool allows_root() const { return squash == Squash::kNone || anon_uid == 0; }

 private:
  // To the kernel, the id -1 means "stay as you are", and the server is root.
  uint32_t map(uint32_t stated, uint32_t anonymous) const {
    const bool squashed = squash == Squash::kAll || (squash == Squash::kRoot && stated == 0);
    return squashed || stated == UINT32_MAX ? anonymous : stated;
  }
};

enum class Delegations : uint8_t { kRead, kOff };

// An entry of a rule's `sec`. What it sets takes the place of the rule's own setting.
struct Flavor {
  bool operator==(const Flavor&) const = default;

  rpc::Security security = rpc::Security::kSys;
  std::optional<bool> read_only;
  std::optional<Squash> squash;
};

// One rule: what some clients may do with a directory. Several may have one name, and
// combine_rules() then makes one more that stands for them all.
struct Export {
  // Whether `folder` is `path` or below it. It may block, to follow symlinks.
  bool holds(const std::string& folder) const;

  std::string name;  // What clients mount: absolute, with no slash at the end unless it is "/".
  std::string path;
  ClientList clients;
  IdentityMap identities;
  bool read_only = false;
  bool secure = false;  // Callers need Caller::privileged_port.
  bool manage_gids = false;
  bool insecure_locks = false;  // Lock calls need no permission on the file.
  bool crossmnt = false;        // File systems that are mounted below `path` are served too.
  // Unless it is empty, the export is served only while this is a mount point.
  std::string mountpoint;
  Delegations delegations = Delegations::kRead;
  bool sync = true;     // If not, no reply waits for stable storage.
  bool refuse = false;  // Its clients get nothing, whatever a less specific rule would give them.
  std::string origin;   // "file:line".
  bool is_from_exports_file = false;
  std::shared_ptr<const RuleSet> rules;  // Null unless it stands for those.
  std::vector<Flavor> sec{Flavor()};     // Never empty.
};

}  // namespace nfs::access
