// Finding a directory by the path that a client mounts.
#include <algorithm>
#include <variant>

#include "io/text.h"
#include "nfs/local/local_file_system.h"
#include "nfs/local/operations/admitted_file.h"
#include "nfs/local/operations/child.h"
#include "nfs/local/posix/errors.h"
#include "nfs/local/posix/name.h"

namespace nfs::local {
namespace {

using Components = std::vector<std::string_view>;

constexpr unsigned kMaxDetours = 40;  // As many as the symlinks that Linux follows.

// A symlink, or a ".." that one has brought into the path.
struct Detour {
  std::string target;
  size_t names_after = 0;
};

using Walked = std::variant<fs::Handle, Detour>;

fs::Result<Walked> detour_through(const Child& link, size_t names_after) {
  std::string target(fs::kMaxPathBytes, '\0');
  const ssize_t size = ::readlinkat(link.fd.get(), "", target.data(), target.size());
  if (size < 0) return last_failure();
  target.resize(size);
  return Detour{std::move(target), names_after};
}

// As the server, like the kernel's mountd: the client's root does the mounting, for its users.
// kCrossDevice at a mount point that the export table does not know yet.
fs::Result<Walked> walk_down(AdmittedFile& root, const Components& below) {
  if (auto found = root.find_directory(); !found) return found.error();
  const MountPoints* const mount_points = root.admission.served->mount_points.get();
  CachedFileRef at = root.found().cached;
  size_t names_after = below.size();
  for (const std::string_view component : below) {
    --names_after;
    const auto name = Name::from(component);
    if (!name) return name.error();
    if (component == "..") return Detour{"..", names_after};
    // If what is mounted there were served, the path would have led to that export.
    if (mount_points && mount_points->named(at->key(), component))
      return fs::Failure::kAccessDenied;
    auto child = open_child(*at, name->c_str());
    if (!child) return child.error();
    const fs::FileType type = child->file.entry.attributes.type;
    if (type == fs::FileType::kSymlink) return detour_through(*child, names_after);
    if (type != fs::FileType::kDirectory) return fs::Failure::kNotDirectory;
    at = keep_open(root.admission, *at, std::move(*child)).cached;
  }
  return at->handle();
}

bool remove_start(Components& path, std::string_view start_text) {
  const Components start = io::path_components(start_text);
  const auto [unmatched, rest] = std::ranges::mismatch(start, path);
  if (unmatched != start.end()) return false;
  path.erase(path.begin(), rest);
  return true;
}

// `path` starts with the name of `top`, and so does the result. kAccessDenied if the detour leads
// out of that export. It goes by the text alone, so that nothing outside is ever looked at.
fs::Result<std::string> path_after(const Detour& detour, std::string_view path,
                                   const ServedExport& top) {
  Components asked = io::path_components(path);
  remove_start(asked, top.settings.name);
  const auto after = asked.end() - static_cast<ptrdiff_t>(detour.names_after);
  Components onward = io::path_components(detour.target);
  onward.insert(onward.end(), after, asked.end());

  Components on_server;
  if (!detour.target.starts_with('/')) {
    on_server = io::path_components(top.real_path);
    on_server.insert(on_server.end(), asked.begin(), after - 1);
  }
  // So far there are only real directories, whose parents are those of the text.
  auto next = onward.begin();
  for (; next != onward.end() && *next == ".."; ++next) {
    if (!on_server.empty()) on_server.pop_back();
  }
  on_server.insert(on_server.end(), next, onward.end());
  if (!remove_start(on_server, top.real_path) && !remove_start(on_server, top.settings.path)) {
    return fs::Failure::kAccessDenied;
  }
  std::string result = top.settings.name;
  for (const std::string_view name : on_server) result.append("/").append(name);
  return result;
}

}  // namespace

// Each detour gives a new path, which may lead to an export further down, and so to other rules.
LocalFileSystem::Async<fs::Handle> LocalFileSystem::mount(const access::Caller& caller,
                                                          std::string_view path) {
  if (path.size() > fs::kMaxPathBytes) co_return fs::Failure::kNameTooLong;
  if (std::ranges::count(io::path_components(path), "..") > 0) co_return fs::Failure::kAccessDenied;
  co_await learn_name(caller);
  access::Caller mounter = caller;
  mounter.exemption = access::Exemption::kAnywhere;
  std::string current(path);
  std::shared_ptr<const ServedExport> top;
  bool has_refreshed = false;
  for (unsigned detours = 0; detours <= kMaxDetours;) {
    const std::shared_ptr<const ExportTable> table = exports_.current();
    Components below;
    const auto served = export_of_path(*table, current, below, caller);
    if (!served) co_return served.error();
    if (detours == 0) top = {table, table->with_name((*served)->top_name())};

    const auto root = co_await resolve(mounter, (*served)->root);
    fs::Result<Walked> walked = root ? fs::Failure::kTryLater : root.error();
    if (root) {
      AdmittedFile& admitted = AdmittedFile::of(*root);
      auto walk = [&] { return walk_down(admitted, below); };
      walked = co_await run_off_loop(admitted.admission, walk);
    }
    if (!walked) {
      const bool is_missing =
          walked.error() == fs::Failure::kTryLater && !(*served)->is_available();
      if (!is_missing && walked.error() != fs::Failure::kCrossDevice) co_return walked.error();
      if (has_refreshed) co_return is_missing ? fs::Failure::kNotFound : fs::Failure::kAccessDenied;
      has_refreshed = co_await resources_.refreshes.ask_and_wait();
      if (!has_refreshed) co_return fs::Failure::kTryLater;
      continue;
    }
    if (const fs::Handle* const handle = std::get_if<fs::Handle>(&*walked)) co_return *handle;
    auto next = path_after(std::get<Detour>(*walked), current, *top);
    if (!next) co_return next.error();
    current = std::move(*next);
    ++detours;
  }
  co_return fs::Failure::kAccessDenied;
}

}  // namespace nfs::local
