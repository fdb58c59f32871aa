#include "nfs/local/export_opener.h"

#include <fmt/core.h>

#include <algorithm>

#include "nfs/access/flavors.h"

namespace nfs::local {
namespace {

// A new export may have to spin up a disk. Giving up on any other loses little, since it is kept
// as it was or tried again, and all later changes wait meanwhile.
constexpr auto kPatienceWithNewExport = std::chrono::seconds(15);
constexpr auto kUsualPatience = std::chrono::seconds(1);
// A machine that has died may have left dozens of mounts behind.
constexpr unsigned kMaxPatientSilences = 3;
constexpr auto kLeastPatience = std::chrono::milliseconds(100);

// Such an error says nothing about the directory.
bool is_inconclusive(const io::Error& error) {
  const int code = error.code();
  return code == ETIMEDOUT || code == EAGAIN || code == EMFILE || code == ENFILE || code == ENOMEM;
}

bool is_unfit(const io::Error& error) {
  return error.code() == EOPNOTSUPP || error.code() == ENOSYS;
}

std::shared_ptr<const MountPoints> shared_if_any(std::vector<MountPoint> points) {
  return points.empty() ? nullptr : std::make_shared<const MountPoints>(std::move(points));
}

// By the mount table alone.
bool is_where_it_was(const ExportPlace& old, const access::Export& settings,
                     const MountTree& mounts) {
  return old.is_available() && mounts.id_at(old.real_path) == old.mount_id &&
         !(old.on_demand && old.on_demand->is_outdated()) &&
         (old.nesting || settings.mountpoint.empty() || settings.mountpoint == settings.path ||
          mounts.is_mount_point(settings.mountpoint));
}

// `old` without the mount points that have gone. None if there is a new one.
std::optional<ExportPlace> with_remaining_mounts(ExportPlace old, const MountTree& mounts) {
  const std::vector<Mount> present = mounts.directly_below(old.mount_id, old.real_path);
  if (!old.mount_points) return present.empty() ? std::optional(std::move(old)) : std::nullopt;
  std::vector<MountPoint> remaining;
  for (const MountPoint& point : old.mount_points->all()) {
    if (remaining.size() == present.size()) break;
    const Mount& next = present[remaining.size()];
    if (point.mount == next) remaining.push_back(point);
  }
  if (remaining.size() < present.size()) return std::nullopt;
  if (remaining.size() < old.mount_points->all().size()) {
    old.mount_points = shared_if_any(std::move(remaining));
  }
  return old;
}

std::map<std::string, std::string> only_in_exports_files(std::span<const ServedExport> exports) {
  std::map<std::string, std::string> names;
  for (const ServedExport& served : exports) names.emplace(served.real_path, served.settings.name);
  for (const ServedExport& served : exports) {
    if (!served.settings.is_from_exports_file) names.erase(served.real_path);
  }
  return names;
}

}  // namespace

io::Result<ExportTable> ExportOpener::open(std::vector<access::Export> exports) {
  std::vector<ServedExport> with_sections;
  for (access::Export& settings : exports) {
    ServedExport& served = with_sections.emplace_back();
    served.settings = std::move(settings);
    const access::Export& rules = served.settings;
    const access::IdentityMap map = access::map_for_managed_groups(rules);
    if (rules.manage_gids && resources_.server.can_switch && map.squash != access::Squash::kAll) {
      served.groups = std::make_shared<GroupCache>(map);
    }
  }
  return make_table(std::move(with_sections), Occasion::kReload);
}

io::Result<ExportTable> ExportOpener::reopen() {
  const auto present = resources_.exports.current();
  std::vector<ServedExport> with_sections;
  std::copy_if(present->begin(), present->end(), std::back_inserter(with_sections),
               [](const ServedExport& served) { return !served.nesting; });
  return make_table(std::move(with_sections), Occasion::kRefresh);
}

io::Result<ExportTable> ExportOpener::make_table(std::vector<ServedExport> with_sections,
                                                 Occasion occasion) {
  auto mounts = MountTree::read();
  if (!mounts) return mounts.error();
  Pass pass{occasion, resources_.exports.current(),
            std::make_shared<const MountTree>(std::move(*mounts))};
  std::vector<io::Error> unfit;
  for (ServedExport& served : with_sections) {
    auto place = find_place(pass, served.settings, std::nullopt);
    if (!place && is_unfit(place.error())) unfit.push_back(place.error());
    served.move_to(place ? std::move(*place) : no_place(served.settings, place.error()));
    pass.table.add(served);
  }
  if (occasion == Occasion::kReload && !unfit.empty() && unfit.size() == with_sections.size()) {
    return unfit.front();
  }

  pass.in_exports_files = only_in_exports_files(with_sections);
  // Of two exports that hold a mount, the nearer is the first to give it its rules.
  std::sort(with_sections.begin(), with_sections.end(), [](const auto& left, const auto& right) {
    return left.settings.name.size() > right.settings.name.size();
  });
  for (const ServedExport& served : with_sections) add_nested(pass, served);
  pass.table.note_withdrawn(*pass.previous);
  return std::move(pass.table);
}

void ExportOpener::add_nested(Pass& pass, const ServedExport& parent) {
  if (!parent.settings.crossmnt || !parent.mount_points) return;
  for (const MountPoint& point : parent.mount_points->all()) {
    const std::string name = parent.name_of(point);
    // To open an automounter's directory would be to have it mount.
    if (point.covered.attributes.type != fs::FileType::kDirectory || point.mount.type == "autofs" ||
        name.size() > fs::kMaxPathBytes) {
      continue;
    }
    ServedExport nested = parent;
    nested.settings.name = name;
    nested.settings.path = point.mount.path;
    const Nesting nesting{parent.top_name(), point.mount, point.directory.entry.handle};

    const ServedExport* const nearer = pass.table.with_name(name);
    if (nearer == nullptr) {
      const std::optional<ExportPlace> place = place_for_nested(pass, nested.settings, nesting);
      if (!place) continue;
      nested.move_to(*place);
      nested.nesting = nesting;
      pass.table.add(nested);
    } else {
      // In exports(5), a line decides only on the clients that it names. A section decides on all.
      const bool leaves_others =
          nearer->nesting || pass.in_exports_files.contains(point.mount.path);
      if (!leaves_others || nearer->real_path != point.mount.path) continue;
      nested.move_to(nearer->place());
      nested.nesting = nesting;
      pass.table.add_outer_rules(nested);
    }
    add_nested(pass, nested);
  }
}

// None if the mount is left out.
std::optional<ExportPlace> ExportOpener::place_for_nested(Pass& pass,
                                                          const access::Export& settings,
                                                          const Nesting& nesting) {
  const auto leave_out = [&](std::string problem) {
    pass.table.leave_out(settings.name, {nesting.mount, std::move(problem)});
    return std::nullopt;
  };
  const LeftOutMount* const left_out = pass.previous->left_out_as(settings.name);
  if (pass.occasion == Occasion::kRefresh && left_out && left_out->mount == nesting.mount) {
    return leave_out(left_out->problem);
  }
  if (const auto own = pass.in_exports_files.find(settings.path);
      own != pass.in_exports_files.end()) {
    return leave_out(fmt::format(
        "export {}: crossmnt does not serve {}, which has rules of its own as {}; export it under "
        "the first name too",
        settings.name, settings.path, own->second));
  }
  auto place = find_place(pass, settings, nesting);
  if (place) return std::move(*place);
  if (is_inconclusive(place.error())) return no_place(settings, place.error());
  return leave_out(std::string(place.error().message()));
}

io::Result<ExportPlace> ExportOpener::find_place(Pass& pass, const access::Export& settings,
                                                 const std::optional<Nesting>& nesting) {
  const ServedExport* const old = pass.previous->with_name(settings.name);
  const bool is_known = old != nullptr && old->settings.path == settings.path;
  const bool stays =
      is_known && old->nesting == nesting && is_where_it_was(*old, settings, *pass.mounts);
  // A look keeps a file system busy for a moment, in which somebody may be trying to unmount it.
  // The mount table does not tell where a symlink leads, though.
  if (stays && pass.occasion == Occasion::kRefresh && !old->needs_retry &&
      old->real_path == settings.path) {
    if (auto place = with_remaining_mounts(old->place(), *pass.mounts)) return std::move(*place);
  }

  std::optional<dev_t> device;
  if (nesting) device = nesting->mount.device;
  if (stays) device = old->queue->device();
  const bool is_new = !is_known && !nesting;
  auto directory = probe(pass, settings, device, is_new ? kPatienceWithNewExport : kUsualPatience);
  if (!directory && stays && is_inconclusive(directory.error())) {
    ExportPlace kept = old->place();
    kept.problem =
        fmt::format("export {}: {} does not answer, so the export keeps the directory that it had",
                    settings.name, settings.path);
    kept.needs_retry = true;
    return kept;
  }
  if (!directory) return directory.error();
  // A client may have put a symlink in the way since the mount table was read.
  if (nesting &&
      (directory->mount_id != nesting->mount.id || directory->real_path != settings.path)) {
    return cannot_serve(settings, EAGAIN, "it has just been moved or unmounted");
  }

  ExportPlace place = place_of(std::move(*directory), settings, nesting, old);
  if (stays && pass.occasion == Occasion::kRefresh && place.root == old->root &&
      place.real_path == old->real_path) {
    // So that the table is seen to be the same, if it is.
    if (const auto same = with_remaining_mounts(old->place(), *pass.mounts)) {
      place.mount_points = same->mount_points;
    }
  }
  return place;
}

// `device` is the one that the path is thought to be on.
io::Result<ProbedDirectory> ExportOpener::probe(Pass& pass, const access::Export& settings,
                                                std::optional<dev_t> device,
                                                io::Duration patience) {
  if (!device || !pass.silent_devices.contains(*device)) {
    // Retries soon use up a subject's threads, which must stop neither a reload nor a new mount.
    const std::string subject = fmt::format("{} {} {}", pass.occasion == Occasion::kReload,
                                            pass.mounts->id_at(settings.path), settings.path);
    const io::Clock::time_point start = io::Clock::now();
    if (pass.silences >= kMaxPatientSilences) patience = kLeastPatience;
    auto probed = prober_.call(
        subject, patience,
        [settings, key = resources_.key, state_dir = resources_.state_dir, mounts = pass.mounts] {
          return probe_directory(settings, key, state_dir, *mounts);
        });
    if (probed) return std::move(*probed);
    if (io::Clock::now() - start >= patience) ++pass.silences;
  }
  if (device) pass.silent_devices.insert(*device);
  return cannot_serve(settings, ETIMEDOUT, "it does not answer; see to its file system");
}

ExportPlace ExportOpener::place_of(ProbedDirectory directory, const access::Export& settings,
                                   const std::optional<Nesting>& nesting, const ExportPlace* old) {
  ExportPlace place{.root = directory.volume->root_handle(),
                    .real_path = std::move(directory.real_path),
                    .mount_id = directory.mount_id,
                    .mount_points = shared_if_any(std::move(directory.mount_points)),
                    .nesting = nesting,
                    .holds_state_dir = directory.holds_state_dir};
  const bool is_same = old != nullptr && old->root == place.root && old->mount_id == place.mount_id;
  place.queue = is_same ? old->queue : resources_.disks.add_export(settings.name, directory.device);
  // One that has to search stays open, since it would forget where files are.
  if (nesting && directory.volume->opens_handles()) {
    place.on_demand = is_same && old->on_demand && !old->on_demand->is_outdated()
                          ? old->on_demand
                          : std::make_shared<OnDemandVolume>(place.root, directory.device);
  } else if (is_same && old->volume && old->volume->is_same_as(*directory.volume)) {
    place.volume = old->volume;
  } else {
    place.volume = closed_off_loop(std::move(directory.volume), directory.device,
                                   resources_.open_files.closers());
  }
  return place;
}

ExportPlace ExportOpener::no_place(const access::Export& settings, const io::Error& error) const {
  const ExportId id{resources_.key.hash("unavailable export " + settings.name)};
  const Proof nothing = Proof::of_number(Proof::Kind::kHandleDigest, 0);
  return {.root = encode_handle({id, 0, nothing}, resources_.key),
          .problem = error.message(),
          .needs_retry = error.code() != kNotMounted && !is_unfit(error)};
}

}  // namespace nfs::local
