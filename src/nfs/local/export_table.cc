#include "nfs/local/export_table.h"

#include <algorithm>

#include "io/text.h"
#include "nfs/local/served_rules.h"

namespace nfs::local {
namespace {

constexpr size_t kMaxWithdrawnExports = 4096;

// The root's is empty.
std::string path_from(std::span<const std::string_view> components) {
  std::string path;
  for (const std::string_view component : components) path.append("/").append(component);
  return path;
}

}  // namespace

void ExportTable::add(ServedExport served) {
  has_unavailable_ = has_unavailable_ || !served.is_available();
  by_id_.emplace(served.id(), exports_.size());
  by_name_.emplace(served.settings.name, exports_.size());
  if (!served.nesting) all_clients_.add(served.settings.clients);
  split_by_rule(served);
  exports_.push_back(std::move(served));
}

void ExportTable::add_outer_rules(ServedExport nested) {
  split_by_rule(nested);
  ServedExport& nearest = exports_[by_name_.at(nested.settings.name)];
  nearest.by_outer_export.push_back(std::move(nested));
}

void ExportTable::note_withdrawn(const ExportTable& previous) {
  if (previous.withdrawn_.size() < kMaxWithdrawnExports) withdrawn_ = previous.withdrawn_;
  const auto is_awaited = [this](const std::string& name) {
    const ServedExport* const served = with_name(name);
    return served != nullptr && !served->is_available();
  };
  for (const ServedExport& old : previous) {
    if (!is_awaited(old.settings.name) && !is_awaited(old.top_name())) withdrawn_.insert(old.id());
  }
  for (const ServedExport& served : exports_) withdrawn_.erase(served.id());
}

bool ExportTable::has_same_places_as(const ExportTable& other) const {
  return left_out_ == other.left_out_ &&
         std::equal(begin(), end(), other.begin(), other.end(),
                    [](const auto& one, const auto& two) { return one.place() == two.place(); });
}

bool ExportTable::needs_retry() const {
  return std::any_of(begin(), end(), [](const ServedExport& served) { return served.needs_retry; });
}

bool ExportTable::may_return(const fs::Handle& handle, const HandleKey& key) const {
  return has_unavailable_ && decode_handle(handle, key) &&
         !withdrawn_.contains(claimed_export(handle));
}

const LeftOutMount* ExportTable::left_out_as(const std::string& name) const {
  const auto found = left_out_.find(name);
  return found == left_out_.end() ? nullptr : &found->second;
}

const ServedExport* ExportTable::with_id(ExportId id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : &exports_[found->second];
}

const ServedExport* ExportTable::with_name(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : &exports_[found->second];
}

fs::Result<const ServedExport*> export_of_handle(const ExportTable& table, const fs::Handle& handle,
                                                 const access::Caller& caller) {
  if (!is_well_formed(handle)) return fs::Failure::kBadHandle;
  const ServedExport* served = table.with_id(claimed_export(handle));
  if (served == nullptr) return fs::Failure::kStale;
  return deciding_on(caller, served);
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
    if (served != nullptr) served = deciding_on(caller, served);
    if (served != nullptr && !has_no_rule_for(caller, *served)) {
      below.assign(rest, asked.end());
      return served;
    }
    if (name.empty()) return fs::Failure::kAccessDenied;
    name = name.substr(0, name.rfind('/'));
  }
}

}  // namespace nfs::local
