#include "nfs/access/squashing.h"

#include <algorithm>

namespace nfs::access {

Identity::Identity(const std::optional<Credentials>& stated, const IdentityMap& map)
    : uid_(stated ? map.uid(stated->uid) : map.anon_uid),
      gid_(stated ? map.gid(stated->gid) : map.anon_gid) {
  if (!stated || map.squash == Squash::kAll) return;
  const std::span<const uint32_t> stated_groups = stated->groups;
  const auto squash = [&](uint32_t group) { return map.gid(group); };
  if (stated_groups.size() <= few_groups_.size()) {
    few_count_ = static_cast<uint32_t>(stated_groups.size());
    std::transform(stated_groups.begin(), stated_groups.end(), few_groups_.begin(), squash);
    return;
  }
  auto many = std::make_shared<std::vector<uint32_t>>(stated_groups.size());
  std::transform(stated_groups.begin(), stated_groups.end(), many->begin(), squash);
  many_groups_ = std::move(many);
}

std::span<const uint32_t> Identity::groups() const {
  if (many_groups_) return *many_groups_;
  return std::span(few_groups_).first(few_count_);
}

void Identity::replace_groups(std::shared_ptr<const std::vector<uint32_t>> groups) {
  many_groups_ = std::move(groups);
}

bool Identity::operator==(const Identity& other) const {
  return is({other.uid_, other.gid_, other.groups()});
}

bool Identity::is(const Credentials& credentials) const {
  const auto mine = groups();
  return uid_ == credentials.uid && gid_ == credentials.gid &&
         std::equal(mine.begin(), mine.end(), credentials.groups.begin(), credentials.groups.end());
}

}  // namespace nfs::access
