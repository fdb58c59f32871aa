#include "nfs/v4/operations/data_access.h"

namespace nfs::v4 {
namespace {

struct HeldOpen {
  OpenFileRef file;  // Null for reading through an open that is only for writing.
  bool is_callers = false;
};

Result<HeldOpen> find_held_open(Compound& compound, const fs::Handle& file, const Stateid& stateid,
                                fs::DataAccess access) {
  const Client::Locked state = compound.client->lock();
  const auto named = state->holdings.check(stateid, file);
  if (!named) return named.error();
  const Holding* const holding =
      (*named)->kind == Holding::Kind::kLock ? state->holdings.find((*named)->open) : *named;
  HeldOpen held{holding->file_for(access),
                holding->opener == compound.principal && !holding->has_several_openers};
  if (!held.file && access == fs::DataAccess::kWrite) return Status::kOpenMode;
  return held;
}

}  // namespace

io::Task<Result<DataAccessor>> access_data(Compound& compound, const Location& location,
                                           const Stateid& stateid, fs::DataAccess access) {
  if (!compound.in.ok()) co_return Status::kBadXdr;
  OpenFileRef held;
  if (stateid != kAnonymousStateid && stateid != kBypassStateid) {
    auto found = find_held_open(compound, location.handle, stateid, access);
    if (!found) co_return found.error();
    if (found->file) compound.files.keep_alive(location.file, *found->file);
    // As on a local disk, an open keeps its rights whatever becomes of the file's mode.
    if (found->file && found->is_callers) co_return DataAccessor(std::move(found->file));
    held = std::move(found->file);
  }

  // Another user of the client gets no rights from the stateid.
  auto brief = co_await compound.files.open(location.file, access, fs::DataAccess::kNone,
                                            fs::OpenFor::kData);
  if (brief) co_return DataAccessor(std::move(*brief));
  // Permission is checked first, and an open's own denial does not bind it.
  if (held && brief.error() == fs::Failure::kShareDenied) co_return DataAccessor(std::move(held));
  co_return status_of(brief.error());
}

}  // namespace nfs::v4
