#include "nfs/local/export_table.h"

#include "io/text.h"
#include "nfs/local/served_rules.h"

namespace nfs::local {
namespace {

// The root's is empty.
std::string path_from(std::span<const std::string_view> components) {
  std::string path;
  for (const std::string_view component : components) path.append("/").append(component);
  return path;
}

}  // namespace

void ExportTable::add(ServedExport served) {
  by_id_.emplace(served.volume->id(), exports_.size());
  by_name_.emplace(served.settings.name, exports_.size());
  all_clients_.add(served.settings.clients);
  split_by_rule(served);
  exports_.push_back(std::move(served));
}

const ServedExport* ExportTable::with_id(ExportId id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : &exports_[found->second];
}

const ServedExport* ExportTable::with_name(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : &exports_[found->second];
}

fs::Result<const ServedExport*> export_of_handle(const ExportTable& table,
                                                 const fs::Handle& handle) {
  if (!is_well_formed(handle)) return fs::Failure::kBadHandle;
  const ServedExport* served = table.with_id(claimed_export(handle));
  if (served == nullptr) return fs::Failure::kStale;
  return served;
}

fs::Result<const ServedExport*> export_of_path(const ExportTable& table, std::string_view path,
                                               std::vector<std::string_view>& below,
                                               const access::Caller& caller) {
  if (path.size() > fs::kMaxPathBytes) return fs::Failure::kNameTooLong;
  const std::vector<std::string_view> asked = io::path_components(path);
  const std::string whole = path_from(asked);
  std::string_view name = whole;
  for (auto rest = asked.end();; --rest) {
    const ServedExport* served = table.with_name(name.empty() ? "/" : name);
    if (served != nullptr && !has_no_rule_for(caller, *served)) {
      below.assign(rest, asked.end());
      return served;
    }
    if (name.empty()) return fs::Failure::kAccessDenied;
    name = name.substr(0, name.rfind('/'));
  }
}

}  // namespace nfs::local
