#include "nfs/local/export_table.h"

#include "io/text.h"

namespace nfs::local {

fs::Result<const ServedExport*> export_of_handle(const ExportTable& table,
                                                 const fs::Handle& handle) {
  if (!is_well_formed(handle)) return fs::Failure::kBadHandle;
  const ExportId id = claimed_export(handle);
  for (const ServedExport& served : table) {
    if (served.volume->id() == id) return &served;
  }
  return fs::Failure::kStale;
}

fs::Result<const ServedExport*> export_of_path(const ExportTable& table, std::string_view path,
                                               std::vector<std::string_view>& below) {
  if (path.size() > fs::kMaxPathBytes) return fs::Failure::kNameTooLong;
  const std::vector<std::string_view> asked = io::path_components(path);
  const ServedExport* best = nullptr;
  for (const ServedExport& served : table) {
    const std::vector<std::string_view> name = io::path_components(served.settings.name);
    const auto [name_end, rest] =
        std::mismatch(name.begin(), name.end(), asked.begin(), asked.end());
    if (name_end != name.end() || (best != nullptr && asked.end() - rest >= std::ssize(below))) {
      continue;
    }
    best = &served;
    below.assign(rest, asked.end());
  }
  if (best == nullptr) return fs::Failure::kAccessDenied;
  return best;
}

}  // namespace nfs::local
