#include "nfs/local/audited_file_system.h"

#include <fmt/core.h>

#include "nfs/fs/audit_events.h"
#include "nfs/local/operations/admitted_file.h"
#include "rpc/dispatch/call.h"

namespace nfs::local {
namespace audit = rpc::audit;
namespace {

bool calls_mount_service(const access::Caller& caller) {
  return caller.call != nullptr && caller.call->header.procedure.program == kMountProgram;
}

bool is_denial(fs::Failure failure) {
  return failure == fs::Failure::kAccessDenied || failure == fs::Failure::kNotPermitted ||
         failure == fs::Failure::kReadOnly || failure == fs::Failure::kWrongSecurity ||
         failure == fs::Failure::kBadHandle;
}

// What is too long to be a name may be as long as a whole call.
std::string kept_part_of(std::string_view text, size_t most_bytes = fs::kMaxNameBytes) {
  return std::string(text.substr(0, most_bytes));
}

audit::Detail xattr_detail(std::string_view name) {
  return {"attribute", "user." + kept_part_of(name)};
}

std::vector<audit::Detail> details_of(const fs::NewAttributes& wanted) {
  std::vector<audit::Detail> details;
  if (wanted.mode) details.push_back({"mode", fmt::format("{:04o}", *wanted.mode)});
  if (wanted.uid) details.push_back({"owner", uint64_t{*wanted.uid}});
  if (wanted.gid) details.push_back({"group", uint64_t{*wanted.gid}});
  if (wanted.size_bytes) details.push_back({"size", *wanted.size_bytes});
  const auto add_time = [&details](std::string_view field, const fs::NewTime& time) {
    if (time.how == fs::NewTime::How::kKeep) return;
    const bool is_now = time.how == fs::NewTime::How::kNow;
    details.push_back({field, is_now ? "now" : std::to_string(time.time.seconds)});
  };
  add_time("atime", wanted.accessed);
  add_time("mtime", wanted.modified);
  return details;
}

std::vector<audit::Detail> details_of(const fs::NewFile& file) {
  if (file.type == fs::FileType::kSymlink) {
    return {{"target", kept_part_of(file.link_target, fs::kMaxPathBytes)}};
  }
  std::vector<audit::Detail> details = details_of(file.attributes);
  if (file.umask != 0) details.push_back({"umask", fmt::format("{:04o}", file.umask)});
  return details;
}

std::string_view creation_of(fs::FileType type) {
  if (type == fs::FileType::kRegular) return "create";
  if (type == fs::FileType::kDirectory) return "mkdir";
  return type == fs::FileType::kSymlink ? "symlink" : "mknod";
}

}  // namespace

audit::Place AuditedFileSystem::place_of(const ServedExport& served, const fs::Handle& handle,
                                         CachedFileRef file) const {
  if (!file) file = open_files().find(handle);
  std::string path = file ? file->path() : std::string();
  if (served.is_known_path(handle, path)) return {.path = std::move(path)};
  if (handle == served.root) return {.path = served.real_path};
  return {.inode = claimed_inode(handle)};
}

audit::Place AuditedFileSystem::place_of(const Subject& subject) const {
  if (subject.file == nullptr) return {};
  const AdmittedFile& file = AdmittedFile::of(*subject.file);
  audit::Place place = place_of(*file.admission.served, file.handle(), file.found().cached);
  if (!subject.name) return place;
  place.name = kept_part_of(*subject.name);
  if (!place.path.empty()) place.path += (place.path.ends_with('/') ? "" : "/") + place.name;
  return place;
}

void AuditedFileSystem::record(Act act, std::optional<fs::Failure> failure) {
  if (failure == fs::Failure::kTryLater) return;  // It has changed nothing, and will come again.
  const AdmittedFile& file = AdmittedFile::of(*act.subject.file);
  audit::Event event = fs::audit_event(file.caller, act.operation);
  // NFSv4 has one REMOVE, which goes on to remove_directory().
  if (event.version == 4 && act.operation == "remove" && failure == fs::Failure::kIsDirectory)
    return;
  event.as_uid = file.admission.user.identity().uid();
  event.export_name = file.admission.served->settings.name;
  event.place = place_of(act.subject);
  event.to = place_of(act.to);
  event.details = std::move(act.details);
  if (failure) event.result = fs::audit_result(*failure);
  if (failure || !act.bytes) return audit::record(std::move(event));
  event.bytes = act.bytes;
  audit::record_repeating(std::move(event));
}

template <class T>
fs::FileSystem::Async<T> AuditedFileSystem::audited(Async<T> task, Act act) {
  fs::Result<T> result = co_await task;
  if constexpr (std::is_same_v<T, fs::DataWritten> || std::is_same_v<T, fs::Copied>) {
    if (result) act.bytes = result->bytes;
  }
  record(std::move(act), result ? std::nullopt : std::optional(result.error()));
  co_return std::move(result);
}

// NFSv4 comes here too, on its way to an export inside another. It records its own mounts.
fs::FileSystem::Async<fs::Handle> AuditedFileSystem::mount(const access::Caller& caller,
                                                           std::string_view path) {
  if (audit::is_on() && calls_mount_service(caller)) return audited_mount(caller, path);
  return LocalFileSystem::mount(caller, path);
}

fs::FileSystem::Async<fs::Handle> AuditedFileSystem::audited_mount(const access::Caller& caller,
                                                                   std::string_view path) {
  auto mounting = LocalFileSystem::mount(caller, path);
  auto root = co_await mounting;
  audit::Event event = fs::audit_event(caller, "mount");
  event.place.name = kept_part_of(path, fs::kMaxPathBytes);
  if (!root) {
    event.result = fs::audit_result(root.error());
  } else if (const ServedExport* served = export_table().with_id(claimed_export(*root))) {
    event.export_name = served->settings.name;
  }
  audit::record_repeating(std::move(event));
  co_return std::move(root);
}

fs::FileSystem::Async<fs::FileRef> AuditedFileSystem::resolve(const access::Caller& caller,
                                                              const fs::Handle& handle,
                                                              fs::Intent intent) {
  if (!audit::is_on() || calls_mount_service(caller)) {
    return LocalFileSystem::resolve(caller, handle, intent);
  }
  return audited_resolve(caller, handle, intent);
}

fs::FileSystem::Async<fs::FileRef> AuditedFileSystem::audited_resolve(const access::Caller& caller,
                                                                      const fs::Handle& handle,
                                                                      fs::Intent intent) {
  auto resolving = LocalFileSystem::resolve(caller, handle, intent);
  auto file = co_await resolving;
  if (file || !is_denial(file.error())) co_return std::move(file);
  std::string_view change;
  if (caller.call != nullptr) change = fs::audit_operation(caller.call->header.procedure);
  audit::Event event = fs::audit_event(caller, change.empty() ? "access" : change);
  event.result = fs::audit_result(file.error());
  const ServedExport* const served =
      is_well_formed(handle) ? export_table().with_id(claimed_export(handle)) : nullptr;
  if (served != nullptr) {
    event.export_name = served->settings.name;
    event.place = place_of(*served, handle, nullptr);
  }
  audit::record(std::move(event));
  co_return std::move(file);
}

// A lock tries to open its file for writing, also when it needs only to read.
fs::FileSystem::Async<fs::OpenFile> AuditedFileSystem::open(const fs::FileRef& file,
                                                            fs::DataAccess access,
                                                            fs::DataAccess deny,
                                                            fs::OpenFor purpose) {
  auto task = LocalFileSystem::open(file, access, deny, purpose);
  if (!audit::is_on() || purpose == fs::OpenFor::kLocks) return task;
  return audited_open(std::move(task), file);
}

fs::FileSystem::Async<fs::OpenFile> AuditedFileSystem::audited_open(Async<fs::OpenFile> task,
                                                                    const fs::FileRef& file) {
  auto opened = co_await task;
  if (!opened && is_denial(opened.error())) record({"open", {&file}}, opened.error());
  co_return std::move(opened);
}

fs::FileSystem::Async<fs::DataWritten> AuditedFileSystem::write(
    const fs::FileRef& file, const fs::OpenFile& open, uint64_t offset,
    std::span<const std::byte> data, fs::Stability stability, fs::Change& change) {
  auto task = LocalFileSystem::write(file, open, offset, data, stability, change);
  if (!audit::is_on()) return task;
  return audited(std::move(task), {.operation = "write", .subject = {&file}, .bytes = 0});
}

fs::FileSystem::Async<void> AuditedFileSystem::change_space(const fs::FileRef& file,
                                                            const fs::OpenFile& open,
                                                            fs::Extent extent, fs::Space space) {
  auto task = LocalFileSystem::change_space(file, open, extent, space);
  if (!audit::is_on()) return task;
  return audited(std::move(task),
                 {.operation = space == fs::Space::kAllocate ? "allocate" : "deallocate",
                  .subject = {&file},
                  .bytes = extent.bytes});
}

fs::FileSystem::Async<fs::Copied> AuditedFileSystem::copy(const fs::Transfer& transfer) {
  auto task = LocalFileSystem::copy(transfer);
  if (!audit::is_on()) return task;
  return audited(
      std::move(task),
      {.operation = "copy", .subject = {&transfer.from}, .to = {&transfer.to}, .bytes = 0});
}

fs::FileSystem::Async<void> AuditedFileSystem::clone(const fs::Transfer& transfer) {
  auto task = LocalFileSystem::clone(transfer);
  if (!audit::is_on()) return task;
  return audited(std::move(task), {.operation = "clone",
                                   .subject = {&transfer.from},
                                   .to = {&transfer.to},
                                   .bytes = transfer.bytes});
}

fs::FileSystem::Async<void> AuditedFileSystem::set_attributes(const fs::FileRef& file,
                                                              const fs::NewAttributes& attributes,
                                                              const std::optional<fs::Time>& guard,
                                                              fs::Change& change) {
  auto task = LocalFileSystem::set_attributes(file, attributes, guard, change);
  if (!audit::is_on()) return task;
  return audited(std::move(task),
                 {.operation = "setattr", .subject = {&file}, .details = details_of(attributes)});
}

fs::FileSystem::Async<fs::Attributes> AuditedFileSystem::set_acls(const fs::FileRef& file,
                                                                  const fs::Acl* access,
                                                                  const fs::Acl* defaults) {
  auto task = LocalFileSystem::set_acls(file, access, defaults);
  if (!audit::is_on()) return task;
  return audited(std::move(task), {.operation = "setacl", .subject = {&file}});
}

fs::FileSystem::Async<void> AuditedFileSystem::set_xattr(const fs::FileRef& file,
                                                         std::string_view name,
                                                         std::span<const std::byte> value,
                                                         fs::XattrMode mode, fs::Change& change) {
  auto task = LocalFileSystem::set_xattr(file, name, value, mode, change);
  if (!audit::is_on()) return task;
  return audited(std::move(task),
                 {.operation = "setxattr", .subject = {&file}, .details = {xattr_detail(name)}});
}

fs::FileSystem::Async<void> AuditedFileSystem::remove_xattr(const fs::FileRef& file,
                                                            std::string_view name,
                                                            fs::Change& change) {
  auto task = LocalFileSystem::remove_xattr(file, name, change);
  if (!audit::is_on()) return task;
  return audited(std::move(task),
                 {.operation = "removexattr", .subject = {&file}, .details = {xattr_detail(name)}});
}

fs::FileSystem::Async<fs::Created> AuditedFileSystem::create(const fs::FileRef& directory,
                                                             std::string_view name,
                                                             const fs::NewFile& file,
                                                             fs::Change& change) {
  auto task = LocalFileSystem::create(directory, name, file, change);
  if (!audit::is_on()) return task;
  return audited(std::move(task), {.operation = creation_of(file.type),
                                   .subject = {&directory, name},
                                   .details = details_of(file)});
}

fs::FileSystem::Async<void> AuditedFileSystem::remove(const fs::FileRef& directory,
                                                      std::string_view name, fs::Change& change) {
  auto task = LocalFileSystem::remove(directory, name, change);
  if (!audit::is_on()) return task;
  return audited(std::move(task), {"remove", {&directory, name}});
}

fs::FileSystem::Async<void> AuditedFileSystem::remove_directory(const fs::FileRef& directory,
                                                                std::string_view name,
                                                                fs::Change& change) {
  auto task = LocalFileSystem::remove_directory(directory, name, change);
  if (!audit::is_on()) return task;
  return audited(std::move(task), {"remove", {&directory, name}});
}

fs::FileSystem::Async<void> AuditedFileSystem::rename(
    const fs::FileRef& from_directory, std::string_view from_name, const fs::FileRef& to_directory,
    std::string_view to_name, fs::Change& from_change, fs::Change& to_change) {
  auto task = LocalFileSystem::rename(from_directory, from_name, to_directory, to_name, from_change,
                                      to_change);
  if (!audit::is_on()) return task;
  return audited(std::move(task),
                 {"rename", {&from_directory, from_name}, {&to_directory, to_name}});
}

fs::FileSystem::Async<fs::Attributes> AuditedFileSystem::link(const fs::FileRef& file,
                                                              const fs::FileRef& directory,
                                                              std::string_view name,
                                                              fs::Change& change) {
  auto task = LocalFileSystem::link(file, directory, name, change);
  if (!audit::is_on()) return task;
  return audited(std::move(task), {"link", {&file}, {&directory, name}});
}

}  // namespace nfs::local
