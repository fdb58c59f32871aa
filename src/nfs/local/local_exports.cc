#include "nfs/local/local_exports.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>

#include "io/log.h"
#include "nfs/access/flavors.h"
#include "nfs/access/rule_set.h"
#include "nfs/local/audited_file_system.h"
#include "nfs/local/export_opener.h"
#include "nfs/local/export_resources.h"
#include "nfs/local/identity/privileges.h"
#include "nfs/local/served_rules.h"
#include "nfs/local/worker_thread.h"

namespace nfs::local {
namespace {

constexpr size_t kMostOpenFiles = 16384;

bool shows_key_to_clients(const ExportResources& resources, const ServedExport& served) {
  const access::Export& settings = served.settings;
  const bool root_is_squashed = resources.server.can_switch && resources.server.uid == 0 &&
                                !access::widest_terms(settings).identities.allows_root();
  return !root_is_squashed && served.holds_state_dir;
}

// True if an export of `before` is no more.
bool log_changed_places(const ExportTable& before, const ExportTable& after) {
  for (const ServedExport& served : after) {
    if (!served.is_available() || before.with_id(served.id()) != nullptr) continue;
    const ServedExport* const old = before.with_name(served.settings.name);
    if (old != nullptr && old->is_available()) {
      io::log(io::LogLevel::kWarning,
              "export {}: {} has become another file system, so its clients must mount it again; "
              "set mountpoint to have them wait for a disk",
              served.settings.name, served.settings.path);
    } else {
      io::log(io::LogLevel::kInfo, "export {}: now serving {}", served.settings.name,
              served.settings.path);
    }
  }
  bool has_withdrawn = false;
  for (const ServedExport& old : before) {
    const ServedExport* const served = after.with_name(old.settings.name);
    if (served == nullptr) {
      io::log(io::LogLevel::kInfo, "export {}: no longer serving {}", old.settings.name,
              old.settings.path);
    }
    const bool is_awaited = served != nullptr && !served->is_available();
    has_withdrawn = has_withdrawn || (!is_awaited && after.with_id(old.id()) == nullptr);
  }
  return has_withdrawn;
}

}  // namespace

io::Result<std::unique_ptr<LocalExports>> LocalExports::open(const LocalExportsSettings& settings) {
  const auto key = HandleKey::load_or_create(settings.state_dir);
  if (!key) return key.error();
  const size_t max_open_files = settings.max_open_files != 0
                                    ? settings.max_open_files
                                    : std::min(max_held_files(), kMostOpenFiles);
  std::unique_ptr<LocalExports> opened(new LocalExports(
      std::make_unique<ExportResources>(settings.state_dir, *key, max_open_files)));
  opened->resources_->key_notice = HandleKey::make_private(settings.state_dir);
  opened->names_ = settings.names;
  if (auto loaded = opened->reload(settings.exports); !loaded) return loaded.error();
  return opened;
}

io::Result<void> LocalExports::check_privileges() {
  return Privileges::of(ServerIdentity::of_this_thread()).check();
}

io::Result<void> LocalExports::check(const access::Export& settings) {
  if (auto fit = check_privileges(); !fit) return fit;
  if (auto mounted = check_mountpoint(settings); !mounted) return mounted;
  const HandleKey unused_key(HandleKey::Bytes{});
  const auto volume = Volume::open(settings, unused_key);
  if (!volume) return volume.error();
  return {};
}

// Most of the descriptors are left for connections, locks and the calls in flight.
size_t LocalExports::max_held_files() {
  rlimit descriptors{};
  ::getrlimit(RLIMIT_NOFILE, &descriptors);
  return descriptors.rlim_cur / 3 / CachedFile::kMaxDescriptors;
}

void LocalExports::keep_this_thread_from_blocking() { become_worker_thread(); }

LocalExports::LocalExports(std::unique_ptr<ExportResources> resources)
    : resources_(std::move(resources)), opener_(std::make_unique<ExportOpener>(*resources_)) {}

LocalExports::~LocalExports() = default;

std::unique_ptr<fs::FileSystem> LocalExports::file_system() {
  return std::make_unique<AuditedFileSystem>(*resources_);
}

state::ChangePoint& LocalExports::change_point() { return resources_->changes; }

io::Result<void> LocalExports::reload(std::vector<access::Export> exports) {
  const std::lock_guard lock(opener_mutex_);
  exports = access::combine_rules(std::move(exports), names_);
  auto table = opener_->open(std::move(exports));
  if (!table) return table.error();
  if (table->needs_retry()) resources_->refreshes.ask();  // Which starts the watcher's timer.
  resources_->exports.replace(std::move(*table));
  return {};
}

io::Result<bool> LocalExports::refresh() {
  const std::lock_guard lock(opener_mutex_);
  const auto before = resources_->exports.current();
  auto table = opener_->reopen();
  if (!table) return table.error();
  if (table->has_same_places_as(*before)) return false;

  const std::vector<std::string> lines = notices();
  const std::set<std::string> logged(lines.begin(), lines.end());
  resources_->exports.replace(std::move(*table));
  for (const std::string& line : notices()) {
    if (!logged.contains(line)) io::log(io::LogLevel::kWarning, "{}", line);
  }
  return log_changed_places(*before, *resources_->exports.current());
}

io::Result<std::unique_ptr<MountWatcher>> LocalExports::watch(std::function<void()> on_withdrawal) {
  return MountWatcher::start(resources_->refreshes, [this, withdraw = std::move(on_withdrawal)] {
    const io::Result<bool> has_withdrawn = refresh();
    if (!has_withdrawn) {
      io::log(io::LogLevel::kWarning, "cannot follow the mount table: {}",
              has_withdrawn.error().message());
      return Retry::kYes;
    }
    if (*has_withdrawn) withdraw();
    return resources_->exports.current()->needs_retry() ? Retry::kYes : Retry::kNo;
  });
}

void LocalExports::set_budget(const DiskBudget& budget) { resources_->disks.set_budget(budget); }

ExportStats LocalExports::stats() const {
  const auto table = resources_->exports.current();
  const DiskLoad running = resources_->disks.running();
  ExportStats stats{.running_calls = running.calls,
                    .running_bytes = running.bytes,
                    .deferred_calls = resources_->disks.refusals()};
  for (const ServedExport& served : *table) {
    if (!served.is_available()) {
      stats.unavailable.push_back({served.settings.name, served.problem});
      continue;
    }
    ++stats.served;
    const ExportActivity activity = served.queue->activity();
    stats.waiting_calls += activity.waiting_calls;
    if (!activity.stuck_for) continue;
    stats.stuck.push_back({served.settings.name,
                           std::chrono::duration<double>(*activity.stuck_for).count(),
                           activity.running.calls + activity.waiting_calls});
  }
  return stats;
}

bool LocalExports::admits(const io::Address& peer, const io::Address& local) const {
  return resources_->exports.ask(
      [&](const ExportTable& table) { return table.admits(peer, local); });
}

bool LocalExports::serves(const fs::Handle& handle, const io::Address& peer,
                          const io::Address& local) const {
  const std::shared_ptr<const ExportTable> table = resources_->exports.current();
  const access::Caller caller{.peer = peer, .local = local, .privileged_port = true};
  const auto served = export_of_handle(*table, handle, caller);
  if (!served) return table->may_return(handle, resources_->key);
  const auto by_rule = as_served_to(caller, **served);
  if (!by_rule) return by_rule.error() == fs::Failure::kTryLater;
  return !(*by_rule)->nesting || (*by_rule)->settings.crossmnt;
}

bool LocalExports::has_export_of(const fs::Handle& handle) const {
  const std::shared_ptr<const ExportTable> table = resources_->exports.current();
  return table->with_id(claimed_export(handle)) != nullptr ||
         table->may_return(handle, resources_->key);
}

Whereabouts LocalExports::whereabouts(const fs::Handle& handle, std::string path) const {
  const std::shared_ptr<const ExportTable> table = resources_->exports.current();
  const ServedExport* const served = table->with_id(claimed_export(handle));
  if (served == nullptr) return {.inode = claimed_inode(handle)};
  if (!served->is_known_path(handle, path)) path.clear();
  return {served->settings.name, std::move(path), claimed_inode(handle)};
}

bool LocalExports::awaits_name(const io::Address& peer, const io::Address& local) const {
  return resources_->exports.ask(
      [&](const ExportTable& table) { return table.all_clients().awaits_name(peer, local); });
}

uint64_t LocalExports::identity() const { return resources_->key.hash("server"); }

std::vector<std::string> LocalExports::notices() const {
  std::vector<std::string> lines;
  if (!resources_->key_notice.empty()) lines.push_back(resources_->key_notice);
  if (!resources_->server.can_switch) {
    lines.push_back(fmt::format(
        "every client acts as this process's user (uid {}), whatever squash says; run as root to "
        "act as each caller",
        resources_->server.uid));
  }
  if (auto notice = Privileges::of(resources_->server).notice()) lines.push_back(*notice);
  const auto table = resources_->exports.current();
  for (const ServedExport& served : *table) {
    if (!served.is_available()) {
      lines.push_back(served.problem + "; its clients wait until then");
      continue;
    }
    if (!served.problem.empty()) lines.push_back(served.problem);
    if (served.volume && served.volume->catalogued() != nullptr) {
      lines.push_back(fmt::format(
          "export {}: its file system has no lasting handles, so files are known by their names, "
          "in a catalog in state_dir; a file that a local program renames goes stale for clients",
          served.settings.name));
    } else if (!served.opens_handles()) {
      lines.push_back(fmt::format(
          "export {}: files that have moved, and all files after a restart, are found by "
          "searching; run as root on ext4, XFS, btrfs or tmpfs to have the kernel find them",
          served.settings.name));
    }
    if (shows_key_to_clients(*resources_, served)) {
      lines.push_back(fmt::format(
          "export {}: clients can read the key that signs handles; move state_dir out of {}",
          served.settings.name, served.settings.path));
    }
  }
  for (const auto& [name, left_out] : table->left_out()) {
    lines.push_back(left_out.problem + "; clients see an empty directory there");
  }
  return lines;
}

}  // namespace nfs::local
