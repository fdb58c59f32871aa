#include "nfs/local/operations/admitted_file.h"

#include "nfs/access/admission.h"
#include "nfs/access/client_names.h"
#include "nfs/local/local_file_system.h"
#include "nfs/local/served_rules.h"
#include "rpc/dispatch/call.h"

namespace nfs::local {
namespace {

bool handle_awaits_name(const ExportTable& table, const access::Caller& caller,
                        const fs::Handle& handle) {
  if (!table.all_clients().names) return false;
  const auto served = export_of_handle(table, handle, caller);
  return served && access::awaits_name(caller, (*served)->settings);
}

// A principal's groups are the server's already.
bool takes_servers_groups(const access::Caller& caller, const Admission& admission) {
  return caller.credentials && caller.security == rpc::Security::kSys &&
         admission.resources.server.can_switch &&
         admission.terms.identities.squash != access::Squash::kAll;
}

}  // namespace

access::Securities LocalFileSystem::securities(const access::Caller& caller,
                                               const fs::Handle& handle) {
  const auto whole = export_of_handle(*exports_.current(), handle, caller);
  if (!whole) return {caller.security};
  const auto served = as_served_to(caller, **whole);
  return served ? access::securities_of((*served)->settings) : access::Securities{caller.security};
}

io::Task<> LocalFileSystem::learn_name(const access::Caller& caller) {
  const std::shared_ptr<access::ClientNames> names = exports_.current()->all_clients().names;
  if (names) co_await names->wait_for(caller.peer);
}

LocalFileSystem::Async<fs::FileRef> LocalFileSystem::resolve(const access::Caller& caller,
                                                             const fs::Handle& handle,
                                                             fs::Intent intent) {
  if (handle_awaits_name(*exports_.current(), caller, handle)) co_await learn_name(caller);
  const std::shared_ptr<const ExportTable>& table = exports_.current();
  const auto served = export_of_handle(*table, handle, caller);
  if (!served) co_return failure_without_export(*table, handle, served.error());
  if (caller.call != nullptr) {
    caller.call->activity.note_export(static_cast<uint64_t>(claimed_export(handle)),
                                      (*served)->settings.name);
    caller.call->activity.note_file(handle.bytes());
  }
  auto file = AdmittedFile::admit(resources_, permissions_, table, **served, caller, handle);
  if (!file) co_return file.error();
  if (intent == fs::Intent::kChange && (*file)->admission.is_read_only()) {
    co_return fs::Failure::kReadOnly;
  }

  GroupCache* const cache = (*file)->admission.served->groups.get();
  if (cache != nullptr && takes_servers_groups(caller, (*file)->admission)) {
    const uint32_t uid = caller.credentials->uid;
    GroupCache::Groups groups = cache->find(uid);
    if (!groups) groups = co_await cache->fetch(uid, resources_.group_threads);
    if (!groups) co_return fs::Failure::kTryLater;
    (*file)->admission.user.replace_groups(std::move(groups));
  }
  (*file)->caller = caller;
  if (const ExportPlace& place = **served; !place.volume || place.nesting || place.mount_points) {
    const auto finished = co_await finish_resolving(**file);
    if (!finished) co_return finished.error();
  }
  co_return std::move(*file);
}

fs::Result<std::unique_ptr<AdmittedFile>> AdmittedFile::admit(
    ExportResources& resources, PermissionCache& permissions,
    const std::shared_ptr<const ExportTable>& table, const ServedExport& whole,
    const access::Caller& caller, const fs::Handle& handle) {
  const auto chosen = as_served_to(caller, whole);
  if (!chosen) return chosen.error();
  const ServedExport& served = **chosen;
  const bool is_at_root = caller.exemption == access::Exemption::kAtRoot && handle == served.root;
  const auto terms = access::terms_for(caller, served.settings, is_at_root);
  if (!terms) return fs::Failure::kWrongSecurity;
  const ServerIdentity& server = resources.server;
  return std::unique_ptr<AdmittedFile>(new AdmittedFile(
      {resources, permissions, std::shared_ptr<const ServedExport>(table, &served), *terms,
       User(server, server.can_switch ? Identity(caller.credentials, terms->identities)
                                      : Identity(server.uid, server.gid)),
       served.opens_handles() && claimed_kind(handle) == Proof::Kind::kKernelHandle,
       caller.peer.host(), caller.held_bytes()},
      handle));
}

void LocalFileSystem::keep_alive(const fs::FileRef& file, const fs::OpenFile& open) {
  AdmittedFile::of(file).keep_alive(open);
}

void AdmittedFile::keep_alive(const fs::OpenFile& open) {
  CachedFileRef pinned = std::static_pointer_cast<CachedFile>(open.pin());
  if (pinned->handle() != handle_) return;
  found_.cached = std::move(pinned);
  kept_alive_ = true;
}

fs::Result<void> AdmittedFile::find() {
  if (covered_by != nullptr && !kept_alive_) return fs::Failure::kAccessDenied;
  if (admission.needs_thread(Work::kStatus)) return kWouldBlock;
  found_.mark = admission.resources.changes.mark(claimed_inode(handle_));
  if (!found_.cached) found_.cached = admission.resources.open_files.find(handle_);
  if (!found_.cached) return locate_anew();
  const bool is_of_old_mount = &found_.cached->volume() != &admission.volume();
  // That mount's daemon may be dead, and its view of the names must not change the catalog.
  if (is_of_old_mount && !kept_alive_ && found_.cached->volume().catalogued()) return locate_anew();
  const auto attributes =
      kept_alive_ ? found_.cached->attributes() : found_.cached->attributes_if_in_place();
  if (!attributes) {
    return attributes.error() == fs::Failure::kStale ? locate_anew() : attributes.error();
  }
  // It was opened through an earlier mount of the export, and so would its entries be.
  if (is_of_old_mount && attributes->type == fs::FileType::kDirectory) return locate_anew();
  found_.attributes = *attributes;
  found_.attributes.change = found_.mark.change_id(attributes->changed);
  return {};
}

// The file is not in the open-file cache, or what is there may have been deleted or moved.
fs::Result<void> AdmittedFile::locate_anew() {
  if (admission.needs_thread(Work::kOpen)) return kWouldBlock;
  OpenFileCache& open_files = admission.resources.open_files;
  if (const CachedFileRef old = std::move(found_.cached)) {
    if (const auto now = old->attributes(); now && now->links > 0) old->flush();
    open_files.forget(*old);
  }
  auto place = admission.volume().locate(handle_);
  if (!place) return place.error();
  auto file = admission.volume().identify(place->fd.get(), handle_);
  if (!file) return file.error();
  found_.cached = open_files.insert(admission.shared_volume(), std::move(*place), *file);
  found_.attributes = file->entry.attributes;
  found_.attributes.change = found_.mark.change_id(found_.attributes.changed);
  return {};
}

fs::Result<void> AdmittedFile::find_directory() {
  if (auto found = find(); !found) return found;
  return check_directory(found_.attributes);
}

fs::Result<void> check_directory(const fs::Attributes& file) {
  if (file.type == fs::FileType::kDirectory) return {};
  return file.type == fs::FileType::kSymlink ? fs::Failure::kSymlinkNotDirectory
                                             : fs::Failure::kNotDirectory;
}

io::Task<fs::Result<void>> AdmittedFile::find_through(const fs::OpenFile& open) {
  CachedFileRef pinned = std::static_pointer_cast<CachedFile>(open.pin());
  if (pinned->handle() != handle_) co_return fs::Failure::kBadHandle;
  found_.mark = admission.resources.changes.mark(pinned->inode());
  found_.cached = std::move(pinned);
  const auto attributes = co_await attributes_now();
  if (!attributes) {
    found_.cached.reset();
    co_return attributes.error();
  }
  found_.attributes = *attributes;
  co_return {};
}

bool AdmittedFile::is_outdated() const {
  return admission.resources.changes.mark(found_.cached->inode()) != found_.mark;
}

io::Task<fs::Result<fs::Attributes>> AdmittedFile::attributes_now() const {
  if (!admission.needs_thread(Work::kStatus)) co_return attributes_of(admission, *found_.cached);
  auto read = [this] { return attributes_of(admission, *found_.cached); };
  auto attributes = co_await run_off_loop(admission, read);
  co_return std::move(attributes);
}

io::Task<fs::Result<fs::Attributes>> AdmittedFile::attributes_in_turn() const {
  if (!admission.needs_thread(Work::kStatus)) co_return attributes_of(admission, *found_.cached);
  auto read = [this] {
    drop_kept_groups();
    return attributes_of(admission, *found_.cached);
  };
  auto attributes = co_await io::offload(admission.threads(), read);
  co_return std::move(attributes);
}

fs::Result<fs::Attributes> attributes_of(const Admission& admission, const CachedFile& file) {
  const state::ChangeMark mark = admission.resources.changes.mark(file.inode());
  auto attributes = file.attributes();
  if (attributes) attributes->change = mark.change_id(attributes->changed);
  return attributes;
}

}  // namespace nfs::local
