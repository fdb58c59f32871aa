#include "nfs/local/identity/permission_cache.h"

#include <sys/xattr.h>

#include "io/blocking_pool.h"

namespace nfs::local {
namespace {

struct RightRule {
  fs::Rights right;
  int directory_mode;  // 0: the right means nothing there.
  int file_mode;
};

constexpr std::array kRightRules{
    RightRule{fs::kMayRead, R_OK, R_OK},          RightRule{fs::kMayLookUp, X_OK, 0},
    RightRule{fs::kMayModify, W_OK | X_OK, W_OK}, RightRule{fs::kMayExtend, W_OK | X_OK, W_OK},
    RightRule{fs::kMayDelete, W_OK | X_OK, 0},    RightRule{fs::kMayExecute, 0, X_OK},
};

Modes modes_of_rule(const RightRule& rule, fs::FileType type) {
  const int mode = type == fs::FileType::kDirectory ? rule.directory_mode : rule.file_mode;
  return mode == 0 ? 0 : mode_bit(mode);
}

// Asked only of files that are being written, whose time of change never settles.
bool is_written_without_acl(const CachedFile& node) {
  const int writer = node.data_fd(Use::kWrite);
  return writer >= 0 && ::fgetxattr(writer, kAccessAclName, nullptr, 0) < 0 &&
         (errno == ENODATA || errno == EOPNOTSUPP);
}

}  // namespace

Modes ask_kernel(const Request& request, const CachedFile& node, Modes wanted) {
  const ActingAs acting(request.shared->self, request.identity);
  if (!acting) return 0;
  Modes allowed = 0;
  for (int mode = 1; mode <= (R_OK | W_OK | X_OK); ++mode) {
    if ((wanted & mode_bit(mode)) == 0) continue;
    const bool may = mode == X_OK ? may_execute(request, node) : check_mode(node, mode).ok();
    if (may) allowed |= mode_bit(mode);
  }
  return allowed;
}

Modes modes_for(fs::FileType type, fs::Rights rights) {
  Modes modes = 0;
  for (const RightRule& rule : kRightRules) {
    if ((rights & rule.right) != 0) modes |= modes_of_rule(rule, type);
  }
  return modes;
}

fs::Rights rights_from(const Request& request, fs::FileType type, fs::Rights wanted,
                       Modes allowed) {
  // Writing to a device or a FIFO happens on the client, and changes nothing here.
  const bool stored_here = type == fs::FileType::kRegular || type == fs::FileType::kDirectory;
  if (stored_here && request.served->settings.read_only) {
    wanted &= ~(fs::kMayModify | fs::kMayExtend | fs::kMayDelete);
  }
  fs::Rights rights = 0;
  for (const RightRule& rule : kRightRules) {
    if ((allowed & modes_of_rule(rule, type)) != 0) rights |= rule.right;
  }
  return rights & wanted;
}

bool PermissionCache::Answer::holds_for(const Request& request, const FoundFile& file) const {
  const fs::Attributes& now = file.attributes;
  if (node_serial != file.node->serial() || mode != now.mode || uid != now.uid || gid != now.gid ||
      identity != request.identity) {
    return false;
  }
  return changed == now.changed || (without_acl && is_written_without_acl(*file.node));
}

PermissionCache::Answer PermissionCache::ask_anew(const Request& request, const FoundFile& file,
                                                  Modes asked) {
  const fs::Attributes& before = file.attributes;
  Answer answer{file.node->serial(), request.identity, before.mode, before.uid, before.gid};
  if (has_settled(before.changed)) answer.changed = before.changed;
  answer.without_acl = is_written_without_acl(*file.node);
  answer.allowed = ask_kernel(request, *file.node, asked);

  // The answer may be about permissions that were set after `before` was read.
  const auto after = file.node->attributes();
  if (after && after->mode == before.mode && after->uid == before.uid && after->gid == before.gid) {
    answer.asked = asked;
  }
  return answer;
}

io::Task<Modes> PermissionCache::ask(const Request& request, const FoundFile& file, Modes wanted) {
  const uint64_t serial = file.node->serial();
  Answer& answer = answers_[(serial + fs::scatter(request.identity.uid())) % answers_.size()];
  if ((answer.asked & wanted) == wanted && answer.holds_for(request, file)) {
    co_return answer.allowed & wanted;
  }
  // A client mixes reads, writes and ACCESS calls, which should not push each other out.
  const Modes asked = answer.node_serial == serial ? wanted | answer.asked : wanted;
  auto ask_now = [&] { return ask_anew(request, file, asked); };
  if (request.switches_user()) {
    answer = co_await io::offload(ask_now);
  } else {
    answer = ask_now();
  }
  co_return answer.allowed & wanted;
}

}  // namespace nfs::local
