#include "nfs/v4/clients/holdings.h"

namespace nfs::v4 {

Share Share::operator|(const Share& other) const {
  const auto both = [](fs::DataAccess left, fs::DataAccess right) {
    return static_cast<fs::DataAccess>(static_cast<unsigned>(left) | static_cast<unsigned>(right));
  };
  return {both(access, other.access), both(deny, other.deny)};
}

OpenFileRef Holding::file_for(fs::DataAccess access) const {
  for (const Part& part : parts) {
    if (access == fs::DataAccess::kNone || includes(part.share.access, access)) return part.file;
  }
  return nullptr;
}

Stateid Holding::advance() {
  if (++id.sequence == 0) id.sequence = 1;
  return id;
}

Holding& Holdings::add(Holding::Kind kind, const fs::Handle& file, std::string_view owner,
                       Allowance::Charge charge) {
  StateSerial serial{++last_serial_};
  while (by_serial_.contains(serial)) serial = StateSerial{++last_serial_};
  Holding holding{kind, file, std::string(owner), std::move(charge), {0, client_, serial}};
  by_file_.emplace(key_of(holding), serial);
  return by_serial_.emplace(serial, std::move(holding)).first->second;
}

void Holdings::remove(StateSerial serial, Dropped& dropped) {
  auto node = by_serial_.extract(serial);
  if (node.empty()) return;
  Holding& holding = node.mapped();
  by_file_.erase(key_of(holding));
  if (holding.kind == Holding::Kind::kOpen) {
    for (const StateSerial lock : locks_through(holding)) remove(lock, dropped);
  }
  dropped.push_back(std::move(holding));
}

void Holdings::remove_if(const std::function<bool(const Holding&)>& condition, Dropped& dropped) {
  std::vector<StateSerial> chosen;
  for (const auto& [serial, holding] : by_serial_) {
    if (condition(holding)) chosen.push_back(serial);
  }
  for (const StateSerial serial : chosen) remove(serial, dropped);
}

void Holdings::revoke(Holding& delegation) {
  by_file_.erase(key_of(delegation));
  delegation.kind = Holding::Kind::kRevoked;
  delegation.touched = io::Clock::now();
}

Holding* Holdings::find(StateSerial serial) {
  const auto found = by_serial_.find(serial);
  return found == by_serial_.end() ? nullptr : &found->second;
}

Holding* Holdings::find(Holding::Kind kind, const fs::Handle& file, std::string_view owner) {
  const auto found = by_file_.find({file, kind, std::string(owner)});
  return found == by_file_.end() ? nullptr : find(found->second);
}

OpenFileRef Holdings::any_open_of(const fs::Handle& file, fs::DataAccess access) {
  const auto end = by_file_.lower_bound({file, Holding::Kind::kLock, ""});
  for (auto at = by_file_.lower_bound({file, Holding::Kind::kOpen, ""}); at != end; ++at) {
    if (OpenFileRef open = find(at->second)->file_for(access)) return open;
  }
  const Holding* const delegation = find(Holding::Kind::kDelegation, file, "");
  return delegation != nullptr ? delegation->file_for(access) : nullptr;
}

Result<Holding*> Holdings::check(const Stateid& id) {
  Holding* const holding = id.client == client_ ? find(id.serial) : nullptr;
  // One whose sequence is 0 has not been handed out.
  if (holding == nullptr || holding->id.sequence == 0) return Status::kBadStateid;
  if (holding->kind == Holding::Kind::kRevoked) return Status::kDelegationRevoked;
  if (id.sequence == 0 || id.sequence == holding->id.sequence) return holding;
  const bool is_older = static_cast<int32_t>(id.sequence - holding->id.sequence) < 0;
  return is_older ? Status::kOldStateid : Status::kBadStateid;
}

Result<Holding*> Holdings::check(const Stateid& id, const fs::Handle& file) {
  auto holding = check(id);
  if (holding && (*holding)->file != file) return Status::kBadStateid;
  return holding;
}

Result<Holding*> Holdings::check(const Stateid& id, const fs::Handle& file, Holding::Kind kind) {
  auto holding = check(id, file);
  if (holding && (*holding)->kind != kind) return Status::kBadStateid;
  return holding;
}

std::vector<StateSerial> Holdings::locks_through(const Holding& open) const {
  std::vector<StateSerial> locks;
  const auto end = by_file_.lower_bound({open.file, Holding::Kind::kDelegation, ""});
  for (auto at = by_file_.lower_bound({open.file, Holding::Kind::kLock, ""}); at != end; ++at) {
    if (by_serial_.at(at->second).open == open.id.serial) locks.push_back(at->second);
  }
  return locks;
}

}  // namespace nfs::v4
