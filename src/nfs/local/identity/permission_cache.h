// The kernel's answers to "may this user do that to this file?", and a worker's memory of them.
#pragma once

#include <array>
#include <chrono>
#include <mutex>
#include <optional>

#include "nfs/local/files/cached_file.h"
#include "nfs/local/identity/identity.h"

namespace nfs::local {

// A set of questions: bit `mode` stands for that combination of R_OK, W_OK and X_OK.
using Modes = unsigned;
constexpr Modes mode_bit(int mode) { return 1U << mode; }

// The answers to such a set.
struct Permitted {
  fs::Result<void> check(int mode) const {
    if ((allowed & mode_bit(mode)) != 0) return {};
    return refusals[mode];
  }

  Modes allowed = 0;
  std::array<fs::Failure, 8> refusals{};  // Why not, by mode.
};

// Acts as `user`, and may block. A mount's noexec plays no part. It fails if the kernel could not
// say, which is no refusal.
fs::Result<Permitted> ask_kernel(const User& user, const CachedFile& file, Modes wanted);

// An answer is used again only for the same user and groups, for a short time, and while the
// file is in a state to which the answer is known to belong. That is so in two ways:
//
// - The time of last change had settled before the kernel was asked, and is still the same.
// - The file has no ACL, and its mode and owners are ones that give this very answer. Writes move
//   the time of change, so this is what serves them.
//
// Comparing the file before and after asking would not do: it may have changed and changed back.
// It is for file systems with FileSystemQuirks::quick_status.
//
// Threads: one worker's, and the blocking threads that run its calls.
class PermissionCache {
 public:
  // Never blocks. None unless each of `wanted` has an answer that still holds.
  std::optional<Permitted> recall(const User& user, const FoundFile& file, Modes wanted);
  // Like ask_kernel(), and remembers the answers. It blocks only until the file's acl_is_loaded.
  // On a worker's thread it is kWouldBlock if it would have to switch.
  fs::Result<Permitted> ask_anew(const User& user, const FoundFile& file, Modes wanted);

 private:
  struct Remembered {
    bool holds_for(const User& user, const FoundFile& file) const;

    uint64_t file_serial = 0;
    Identity identity;
    uint32_t mode = 0;
    uint32_t uid = 0;
    uint32_t gid = 0;
    std::optional<fs::Time> changed;  // Only if any later change must alter it.
    bool follows_mode = false;
    std::chrono::nanoseconds expiry{};
    Modes asked = 0;
    Permitted permitted;
  };

  Remembered& slot_of(const User& user, const CachedFile& file);
  Modes asked_earlier(const User& user, const CachedFile& file);

  std::mutex mutex_;
  std::array<Remembered, 512> slots_;
};

}  // namespace nfs::local
