// Mount points: crossing them, and what a client that does not cross is shown. And waiting for an
// export whose file system is not there.
#include "nfs/local/local_file_system.h"
#include "nfs/local/operations/acls.h"
#include "nfs/local/operations/admitted_file.h"
#include "nfs/local/served_rules.h"

namespace nfs::local {
namespace {

const MountPoint* mount_point_named(const ExportTable& table, const AdmittedFile& directory,
                                    std::string_view name) {
  const ServedExport* const served = table.with_id(directory.admission.served->id());
  if (served == nullptr || !served->mount_points) return nullptr;
  return served->mount_points->named(directory.found().cached->key(), name);
}

// In the export's turn, since its file system may not answer.
io::Task<fs::Result<void>> demand_volume(Admission& admission) {
  const ServedExport& served = *admission.served;
  ExportResources& resources = admission.resources;
  auto open = [&]() -> fs::Result<void> {
    admission.demanded_volume =
        served.on_demand->open(served.settings, resources.key, resources.open_files.closers());
    if (admission.demanded_volume) return {};
    resources.refreshes.ask();
    return fs::Failure::kTryLater;
  };
  const auto opened = co_await run_off_loop(admission, open);
  co_return opened;
}

}  // namespace

fs::Failure LocalFileSystem::failure_without_export(const ExportTable& table,
                                                    const fs::Handle& handle, fs::Failure failure) {
  if (!table.may_return(handle, resources_.key)) return failure;
  resources_.refreshes.ask();
  return fs::Failure::kTryLater;
}

// For a caller that has been admitted to an export which is unavailable or nested, or has mounts.
LocalFileSystem::Async<void> LocalFileSystem::finish_resolving(AdmittedFile& file) {
  Admission& admission = file.admission;
  const ServedExport& served = *admission.served;
  if (served.nesting && !admission.crosses_mounts()) co_return fs::Failure::kAccessDenied;
  if (!served.is_available()) {
    resources_.refreshes.ask();
    co_return fs::Failure::kTryLater;
  }
  if (served.on_demand) admission.demanded_volume = served.on_demand->if_open();
  if (!admission.shared_volume()) {
    const auto opened = co_await demand_volume(admission);
    if (!opened) co_return opened.error();
  }
  if (served.mount_points) file.covered_by = served.mount_points->covering(file.handle());
  if (file.covered_by == nullptr) co_return {};

  // A client that knows the directory from before the mount is to look its name up again.
  const auto beyond = co_await cross(file, *file.covered_by);
  if (beyond) co_return fs::Failure::kStale;
  if (beyond.error() != fs::Failure::kAccessDenied) co_return beyond.error();
  co_return {};
}

// The root of what is mounted there. kAccessDenied if this caller does not cross.
LocalFileSystem::Async<fs::FileRef> LocalFileSystem::cross(const AdmittedFile& from,
                                                           const MountPoint& point) {
  if (!from.admission.crosses_mounts()) co_return fs::Failure::kAccessDenied;
  const ServedExport* const nested =
      exports_.current()->with_name(from.admission.served->name_of(point));
  if (nested == nullptr || has_no_rule_for(from.caller, *deciding_on(from.caller, nested))) {
    co_return fs::Failure::kAccessDenied;
  }
  const fs::Handle root = nested->root;
  auto file = co_await resolve(from.caller, root);
  co_return std::move(file);
}

LocalFileSystem::Async<fs::Entry> LocalFileSystem::entry_of(const fs::FileRef& file) {
  const auto info = co_await get_attributes(file, fs::kBasicAttributes);
  if (!info) co_return info.error();
  co_return fs::Entry{AdmittedFile::of(file).handle(), info->attributes};
}

LocalFileSystem::Async<fs::Entry> LocalFileSystem::entry_of(const access::Caller& caller,
                                                            const fs::Handle& handle) {
  const auto file = co_await resolve(caller, handle);
  if (!file) co_return file.error();
  auto entry = co_await entry_of(*file);
  co_return std::move(entry);
}

// `directory` has been found, and its caller may search it.
LocalFileSystem::Async<fs::Entry> LocalFileSystem::look_up_mount_point(
    const AdmittedFile& directory, std::string_view name) {
  if (mount_point_named(*exports_.current(), directory, name) == nullptr) {
    const bool refreshed = co_await resources_.refreshes.ask_and_wait();
    if (!refreshed) co_return fs::Failure::kTryLater;
  }
  const std::shared_ptr<const ExportTable> table = exports_.current();
  const MountPoint* const point = mount_point_named(*table, directory, name);
  if (point == nullptr) co_return fs::Failure::kAccessDenied;

  const auto beyond = co_await cross(directory, *point);
  if (!beyond && beyond.error() == fs::Failure::kAccessDenied) co_return point->covered;
  if (!beyond) co_return beyond.error();
  auto entry = co_await entry_of(*beyond);
  co_return std::move(entry);
}

LocalFileSystem::Async<fs::Entry> LocalFileSystem::look_up_in_covered(const AdmittedFile& directory,
                                                                      std::string_view name) {
  const MountPoint& point = *directory.covered_by;
  if (auto fit = check_directory(point.covered.attributes); !fit) co_return fit.error();
  if (name == ".") co_return point.covered;
  if (name != "..") co_return fs::Failure::kNotFound;
  auto parent = co_await entry_of(directory.caller, point.directory.entry.handle);
  co_return std::move(parent);
}

LocalFileSystem::Async<fs::FileInfo> LocalFileSystem::describe_covered(const AdmittedFile& file,
                                                                       fs::AttributeMask mask) {
  fs::FileInfo info;
  if (const fs::AttributeMask of_file_system = mask & ~fs::kWithAcls; of_file_system != 0) {
    const auto root = co_await resolve(file.caller, file.admission.served->root);
    if (!root) co_return root.error();
    auto of_root = co_await get_attributes(*root, of_file_system);
    if (!of_root) co_return of_root.error();
    info = std::move(*of_root);
  }
  info.attributes = file.covered_by->covered.attributes;
  if ((mask & fs::kWithAcls) != 0) info.acls = fs::Acls{acl_from_mode(info.attributes.mode)};
  co_return std::move(info);
}

LocalFileSystem::Async<fs::Granted> LocalFileSystem::access_covered(const AdmittedFile& file,
                                                                    fs::Rights wanted) {
  const fs::Attributes& attributes = file.covered_by->covered.attributes;
  const fs::Rights rights = check_directory(attributes) ? fs::kMayRead | fs::kMayLookUp : 0;
  co_return fs::Granted{rights & wanted, attributes};
}

LocalFileSystem::Async<fs::Listed> LocalFileSystem::list_covered(const AdmittedFile& directory,
                                                                 fs::Cookie start,
                                                                 fs::DirectorySink& sink) {
  const MountPoint& point = *directory.covered_by;
  const fs::Attributes& attributes = point.covered.attributes;
  if (auto fit = check_directory(attributes); !fit) co_return fit.error();
  const std::array entries{
      fs::DirectoryEntry{".", attributes.file_id, fs::Cookie{1}},
      fs::DirectoryEntry{"..", point.directory.entry.attributes.file_id, fs::Cookie{2}}};
  for (const fs::DirectoryEntry& entry : entries) {
    if (entry.next > start && !sink.add(entry)) co_return fs::Listed{false, attributes};
  }
  co_return fs::Listed{true, attributes};
}

}  // namespace nfs::local
