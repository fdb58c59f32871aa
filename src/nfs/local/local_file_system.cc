#include "nfs/local/local_file_system.h"

#include "nfs/local/worker_thread.h"

namespace nfs::local {

LocalFileSystem::LocalFileSystem(ExportResources& resources)
    : resources_(resources), exports_(resources.exports) {
  if (ring_ != nullptr) ring_credentials_.emplace(*ring_, resources.server);
  become_worker_thread();
}

std::vector<access::Export> LocalFileSystem::exports() const {
  std::vector<access::Export> settings;
  const auto table = resources_.exports.current();
  for (const ServedExport& served : *table) {
    if (!served.nesting) settings.push_back(served.settings);
  }
  return settings;
}

std::vector<fs::ExportRoot> LocalFileSystem::export_roots() const {
  std::vector<fs::ExportRoot> roots;
  const auto table = resources_.exports.current();
  for (const ServedExport& served : *table) {
    if (!served.nesting) roots.push_back({served.settings, served.root, served.is_available()});
  }
  return roots;
}

}  // namespace nfs::local
