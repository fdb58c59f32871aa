// Who may use an export or an upstream, and as whom.
#pragma once

#include <string>
#include <vector>

#include "io/address.h"
#include "nfs/access/network_set.h"

namespace nfs::access {

// By default, this machine only.
struct ClientList {
  bool this_machine = true;
  NetworkSet networks;                // `*` is the network with no prefix bits.
  std::vector<std::string> spelling;  // As the conf file has it, for showing.

  bool allows(const io::Address& peer, const io::Address& local) const;
};

enum class Squash : uint8_t { kRoot, kAll, kNone };

inline constexpr uint32_t kNobody = 65534;

struct IdentityMap {
  Squash squash = Squash::kRoot;
  uint32_t anon_uid = kNobody;
  uint32_t anon_gid = kNobody;

  uint32_t uid(uint32_t stated) const { return map(stated, anon_uid); }
  // For supplementary groups too, except that kAll leaves a caller none of those.
  uint32_t gid(uint32_t stated) const { return map(stated, anon_gid); }

 private:
  // To the kernel, the id -1 means "stay as you are", and the server is root.
  uint32_t map(uint32_t stated, uint32_t anonymous) const {
    const bool squashed = squash == Squash::kAll || (squash == Squash::kRoot && stated == 0);
    return squashed || stated == UINT32_MAX ? anonymous : stated;
  }
};

enum class Delegations : uint8_t { kRead, kOff };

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
};

}  // namespace nfs::access
