#include <infiniband/verbs.h>
#include <rdmapool/access.h>

#include <cerrno>

namespace rdmapool {
namespace {

struct FlagName {
  Access flag;
  uint32_t verbs_flag;
  const char* name;
};

constexpr FlagName kFlagNames[] = {
    {Access::kLocalWrite, IBV_ACCESS_LOCAL_WRITE, "local write"},
    {Access::kRemoteWrite, IBV_ACCESS_REMOTE_WRITE, "remote write"},
    {Access::kRemoteRead, IBV_ACCESS_REMOTE_READ, "remote read"},
    {Access::kRemoteAtomic, IBV_ACCESS_REMOTE_ATOMIC, "remote atomic"},
    {Access::kMemoryWindowBind, IBV_ACCESS_MW_BIND, "memory-window bind"},
    {Access::kZeroBased, IBV_ACCESS_ZERO_BASED, "zero-based"},
    {Access::kOnDemand, IBV_ACCESS_ON_DEMAND, "on-demand"},
    {Access::kHugetlb, IBV_ACCESS_HUGETLB, "hugetlb"},
    {Access::kRelaxedOrdering, IBV_ACCESS_RELAXED_ORDERING, "relaxed ordering"},
};

constexpr bool flags_match_verbs() {
  for (const FlagName& entry : kFlagNames) {
    if (static_cast<uint32_t>(entry.flag) != entry.verbs_flag) return false;
  }
  return true;
}
static_assert(flags_match_verbs());

Access unknown_flags(Access access) {
  for (const FlagName& entry : kFlagNames) access = without(access, entry.flag);
  return access;
}

}  // namespace

std::string to_string(Access access) {
  std::string text;
  const auto add = [&text](const std::string& name) { text += (text.empty() ? "" : " | ") + name; };
  for (const FlagName& entry : kFlagNames) {
    if (includes(access, entry.flag)) add(entry.name);
  }
  if (const Access unknown = unknown_flags(access); unknown != Access::kNone) {
    add(std::to_string(static_cast<uint32_t>(unknown)));
  }
  return text.empty() ? "local read only" : text;
}

Result<void> validate(Access access) {
  const auto invalid = [access](const std::string& why) {
    return Error(EINVAL, "access \"" + to_string(access) + "\" is invalid: " + why);
  };
  if (const Access unknown = unknown_flags(access); unknown != Access::kNone) {
    return invalid(to_string(unknown) + " is not an access flag; remove it");
  }
  // Both rules are in ibv_reg_mr(3).
  const Access remote_changes = access & (Access::kRemoteWrite | Access::kRemoteAtomic);
  if (remote_changes != Access::kNone && !includes(access, Access::kLocalWrite)) {
    return invalid(to_string(remote_changes) + " needs local write too; add it");
  }
  if (includes(access, Access::kHugetlb) && !includes(access, Access::kOnDemand)) {
    return invalid("hugetlb applies only with on-demand; add that, or remove hugetlb");
  }
  return {};
}

}  // namespace rdmapool
