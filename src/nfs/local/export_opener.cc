#include "nfs/local/export_opener.h"

#include <fmt/core.h>

#include "nfs/local/posix/status.h"

namespace nfs::local {
namespace {

// Giving up on an export that is served loses little, while a new one may have to spin up a disk.
constexpr auto kPatienceWithServedExport = std::chrono::seconds(1);
constexpr auto kPatienceWithNewExport = std::chrono::seconds(15);

}  // namespace

io::Result<ExportTable> ExportOpener::open(std::vector<access::Export> exports) {
  const auto previous = resources_.exports.current();
  std::set<dev_t> silent_devices;
  ExportTable table;
  for (access::Export& settings : exports) {
    auto served = open_one(std::move(settings), *previous, silent_devices);
    if (!served) return served.error();
    const access::Export& rules = served->settings;
    if (rules.manage_gids && resources_.server.can_switch &&
        rules.identities.squash != access::Squash::kAll) {
      served->groups = std::make_shared<GroupCache>(rules.identities);
    }
    table.add(std::move(*served));
  }
  is_starting_ = false;
  return table;
}

io::Result<ExportOpener::Directory> ExportOpener::look_at(const access::Export& settings,
                                                          const HandleKey& key,
                                                          const std::string& state_dir) {
  auto volume = Volume::open(settings, key);
  if (!volume) return volume.error();
  struct stat status{};
  if (!read_status((*volume)->root_fd(), status)) {
    const int code = errno;
    return io::system_error(fmt::format("export {}: cannot serve {}", settings.name, settings.path),
                            code);
  }
  return Directory{std::move(*volume), status.st_dev, settings.holds(state_dir)};
}

// None if the path does not answer. At the start there is nobody to keep waiting.
std::optional<io::Result<ExportOpener::Directory>> ExportOpener::probe(
    const access::Export& settings, io::Duration patience) {
  if (is_starting_) return look_at(settings, resources_.key, resources_.state_dir);
  return prober_.call(settings.path, patience,
                      [settings, key = resources_.key, state_dir = resources_.state_dir] {
                        return look_at(settings, key, state_dir);
                      });
}

io::Result<ServedExport> ExportOpener::open_one(access::Export settings,
                                                const ExportTable& previous,
                                                std::set<dev_t>& silent_devices) {
  const ServedExport* old = previous.with_name(settings.name);
  const bool stays = old != nullptr && old->settings.path == settings.path;
  std::optional<io::Result<Directory>> probed;
  if (!stays || !silent_devices.contains(old->queue->device())) {
    probed = probe(settings, stays ? kPatienceWithServedExport : kPatienceWithNewExport);
  }
  if (!probed && !stays) {
    return io::Error(ETIMEDOUT, fmt::format("export {}: {} does not answer; see to its file "
                                            "system, or leave the export out",
                                            settings.name, settings.path));
  }
  if (!probed) {
    silent_devices.insert(old->queue->device());
    return ServedExport{.settings = std::move(settings),
                        .volume = old->volume,
                        .queue = old->queue,
                        .holds_state_dir = old->holds_state_dir,
                        .answered_reload = false};
  }
  if (!*probed) return probed->error();

  Directory& directory = **probed;
  ServedExport served{.settings = std::move(settings),
                      .holds_state_dir = directory.holds_state_dir};
  if (old != nullptr && old->volume->is_same_as(*directory.volume)) {
    served.volume = old->volume;  // It knows where files are.
    served.queue = old->queue;
  } else {
    served.queue = resources_.disks.add_export(served.settings.name, directory.device);
    served.volume = closed_off_loop(std::move(directory));
  }
  return served;
}

// A worker may be the last to let go of an export, and closing its root may ask a daemon.
std::shared_ptr<Volume> ExportOpener::closed_off_loop(Directory directory) {
  Volume* const volume = directory.volume.get();
  if (volume->quirks().quick_status) return std::move(directory.volume);
  return {volume, [&closers = resources_.open_files.closers(), held = std::move(directory)](
                      Volume*) mutable { closers.close(held.device, std::move(held.volume)); }};
}

}  // namespace nfs::local
