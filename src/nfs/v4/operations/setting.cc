#include "nfs/v4/operations/setting.h"

#include "nfs/v4/operations/data_access.h"
#include "nfs/v4/operations/handlers.h"

namespace nfs::v4 {
namespace {

Handled set_acl(Compound& compound, const NewAttributes& wanted, fs::FileType type) {
  const bool is_directory = type == fs::FileType::kDirectory;
  const std::optional<fs::Acls> acls = acls_of(wanted.aces, is_directory);
  if (!acls) co_return Status::kAttributeNotSupported;
  const fs::Acl* const defaults = is_directory ? &acls->defaults : nullptr;
  // Only inheritable entries were given. Removing the list would hand its mask to the group.
  const fs::Acl* const access = acls->access.empty() ? nullptr : &acls->access;
  const auto set = co_await compound.files.set_acls(compound.current.file, access, defaults);
  if (!set && set.error() == fs::Failure::kNotSupported) co_return Status::kAttributeNotSupported;
  co_return status_of(set);
}

}  // namespace

Status check_acl(const NewAttributes& wanted, fs::FileType type) {
  const bool can_be_held =
      !wanted.given.has(Attribute::kAcl) || acls_of(wanted.aces, type == fs::FileType::kDirectory);
  return can_be_held ? Status::kOk : Status::kAttributeNotSupported;
}

io::Task<Bitmap> set_first_acl(Compound& compound, const NewAttributes& wanted, fs::FileType type) {
  constexpr Bitmap kOnlyAcl{Attribute::kAcl};
  if (!wanted.given.has(Attribute::kAcl)) co_return wanted.given;
  const Status status = co_await set_acl(compound, wanted, type);
  co_return status == Status::kOk ? wanted.given : wanted.given.without(kOnlyAcl);
}

Handled handle_set_attributes(Compound& compound) {
  const Stateid stateid = compound.decode_stateid(compound.current);
  auto wanted = decode_new_attributes(compound.in, compound.dialect());
  if (!wanted) co_return wanted.error();
  if (wanted->given.has(Attribute::kModeAndUmask)) co_return Status::kInvalid;

  Result<DataAccessor> data = Status::kBadStateid;
  if (wanted->values.size_bytes) {
    data = co_await access_data(compound, compound.current, stateid, fs::DataAccess::kWrite);
    if (!data) co_return data.error();
    wanted->values.writer = &data->open();
  }

  fs::Change change;
  const std::optional<fs::Time> no_guard;
  const auto set = co_await compound.files.set_attributes(compound.current.file, wanted->values,
                                                          no_guard, change);
  if (!set) co_return status_of(set.error());
  // After the mode, which it overrides (RFC 8881, 6.4.1.3).
  if (wanted->given.has(Attribute::kAcl)) {
    if (!change.before) co_return Status::kServerFault;
    const Status status = co_await set_acl(compound, *wanted, change.before->type);
    if (status != Status::kOk) co_return status;
  }
  wanted->given.encode(compound.out);
  co_return Status::kOk;
}

}  // namespace nfs::v4
