// The kernel's recent answers to "may this user do that to this file?".
#pragma once

#include "io/task.h"
#include "nfs/local/operations/admitted_file.h"

namespace nfs::local {

// A set of questions: bit `mode` stands for that combination of R_OK, W_OK and X_OK.
using Modes = unsigned;
constexpr Modes mode_bit(int mode) { return 1U << mode; }

// Those of `wanted` that the caller is allowed. Blocks only if the file's permissions are not
// loaded, or its file system has no FileSystemQuirks::quick_status.
Modes ask_kernel(const Request& request, const CachedFile& node, Modes wanted);

// What ACCESS must ask about a file, and what it makes of the answer.
Modes modes_for(fs::FileType type, fs::Rights rights);
fs::Rights rights_from(const Request& request, fs::FileType type, fs::Rights wanted, Modes allowed);

// An answer is used again only for the same user and groups, and only while the file shows that
// its permissions cannot have changed.
//
// Threads: one loop's.
class PermissionCache {
 public:
  // Like ask_kernel(). Leaves the loop only to ask anew for another user.
  io::Task<Modes> ask(const Request& request, const FoundFile& file, Modes wanted);

 private:
  struct Answer {
    bool holds_for(const Request& request, const FoundFile& file) const;

    uint64_t node_serial = 0;
    Identity identity;
    uint32_t mode = 0;
    uint32_t uid = 0;
    uint32_t gid = 0;
    std::optional<fs::Time> changed;  // Only if any later change must alter it.
    bool without_acl = false;
    Modes asked = 0;
    Modes allowed = 0;
  };

  static Answer ask_anew(const Request& request, const FoundFile& file, Modes asked);

  std::array<Answer, 512> answers_;
};

}  // namespace nfs::local
