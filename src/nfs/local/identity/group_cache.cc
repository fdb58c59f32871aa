#include "nfs/local/identity/group_cache.h"

#include <grp.h>
#include <linux/limits.h>
#include <pwd.h>

#include "io/log.h"

namespace nfs::local {
namespace {

constexpr auto kGroupsLifetime = std::chrono::seconds(60);
constexpr size_t kMaxCachedUsers = 16384;

io::SysResult<std::vector<uint32_t>> groups_in_database(uint32_t uid) {
  constexpr size_t kRecordBytes = 64 << 10;
  std::vector<char> record(kRecordBytes);
  passwd entry{};
  passwd* user = nullptr;
  const int code = ::getpwuid_r(uid, &entry, record.data(), record.size(), &user);
  if (code != 0 && code != ENOENT && code != ESRCH) return io::Errno{code};
  if (user == nullptr) return std::vector<uint32_t>();

  std::vector<uint32_t> groups(NGROUPS_MAX);
  int count = NGROUPS_MAX;
  ::getgrouplist(user->pw_name, user->pw_gid, groups.data(), &count);
  return std::vector<uint32_t>(groups.begin(), groups.begin() + std::min(count, NGROUPS_MAX));
}

}  // namespace

GroupCache::Groups GroupCache::find(uint32_t uid) {
  const auto now = io::Clock::now();
  const std::lock_guard lock(mutex_);
  const auto known = users_.find(uid);
  if (known == users_.end()) return nullptr;
  if (now < known->second.expiry) return known->second.groups;
  // One call asks again, and the others go on meanwhile with the old answer.
  known->second.expiry = now + kGroupsLifetime;
  return nullptr;
}

io::Task<GroupCache::Groups> GroupCache::fetch(uint32_t uid, io::BlockingPool& threads) {
  io::Waiter<Groups> waiter(mutex_);
  if (join(uid, waiter)) {
    auto ask = [&] { answer_waiters(uid, ask_database(uid)); };
    co_await io::offload(threads, ask);
  }
  co_await waiter.wait();
  co_return waiter.take_answer().value_or(nullptr);
}

// True if `waiter` is to run the look-up.
bool GroupCache::join(uint32_t uid, io::Waiter<Groups>& waiter) {
  const std::lock_guard lock(mutex_);
  const auto [look_up, is_new] = running_.try_emplace(uid);
  look_up->second.push(waiter);
  return is_new;
}

void GroupCache::answer_waiters(uint32_t uid, const Groups& groups) {
  const std::lock_guard lock(mutex_);
  running_[uid].answer_all(groups);
  running_.erase(uid);
}

GroupCache::Groups GroupCache::ask_database(uint32_t uid) {
  auto groups = groups_in_database(uid);
  if (!groups) {
    io::log(io::LogLevel::kWarning, "cannot look up the groups of uid {}: {}", uid,
            io::describe_errno(groups.error().code));
  }
  const std::lock_guard lock(mutex_);
  const auto known = users_.find(uid);
  if (!groups) return known == users_.end() ? nullptr : known->second.groups;

  for (uint32_t& group : *groups) group = map_.gid(group);
  if (known == users_.end() && users_.size() >= kMaxCachedUsers) users_.erase(users_.begin());
  const auto list = std::make_shared<const std::vector<uint32_t>>(std::move(*groups));
  users_[uid] = {list, io::Clock::now() + kGroupsLifetime};
  return list;
}

}  // namespace nfs::local
