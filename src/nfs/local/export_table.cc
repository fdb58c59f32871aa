#include "nfs/local/export_table.h"

#include "nfs/access/admission.h"

namespace nfs::local {
namespace {

std::vector<std::string_view> components_of(std::string_view path) {
  std::vector<std::string_view> components;
  while (!path.empty()) {
    const std::string_view first = path.substr(0, path.find('/'));
    if (!first.empty() && first != ".") components.push_back(first);
    path.remove_prefix(std::min(first.size() + 1, path.size()));
  }
  return components;
}

Identity identity_of(const access::Caller& caller, const access::IdentityMap& map,
                     const ServerIdentity& self) {
  if (!self.can_switch) return {self.uid, self.gid};
  return {caller.credentials, map};
}

}  // namespace

static fs::Result<const ServedExport*> export_of(const ExportTable& table,
                                                 const fs::Handle& handle) {
  if (!is_well_formed(handle)) return fs::Failure::kBadHandle;
  const ExportId id = claimed_export(handle);
  for (const ServedExport& served : table) {
    if (served.volume->id() == id) return &served;
  }
  return fs::Failure::kStale;
}

fs::Result<Request> Gate::enter(const access::Caller& caller,
                                const std::shared_ptr<const ExportTable>& table,
                                const ServedExport& served) {
  const access::Export& settings = served.settings;
  if (access::refusal_of(caller, settings.clients, settings.secure)) {
    return fs::Failure::kAccessDenied;
  }
  return Request{&shared_, std::shared_ptr<const ServedExport>(table, &served),
                 identity_of(caller, settings.identities, shared_.self)};
}

io::Task<fs::Result<Request>> Gate::admit(const access::Caller& caller, const fs::Handle& handle,
                                          Intent intent) {
  const auto& table = exports_.current();
  const auto served = export_of(*table, handle);
  if (!served) co_return served.error();
  auto request = enter(caller, table, **served);
  if (!request) co_return request.error();
  if (intent == Intent::kChange && request->served->settings.read_only) {
    co_return fs::Failure::kReadOnly;
  }
  if (GroupCache* cache = request->served->groups.get(); cache != nullptr && caller.credentials) {
    const uint32_t uid = caller.credentials->uid;
    GroupCache::Groups groups = cache->find(uid);
    if (!groups) groups = co_await cache->fetch(uid);
    if (!groups) co_return fs::Failure::kTryLater;
    request->identity.replace_groups(std::move(groups));
  }
  co_return std::move(request);
}

fs::Result<Request> Gate::admit_mount(const access::Caller& caller, std::string_view path,
                                      std::vector<std::string_view>& below) {
  if (path.size() > fs::kMaxPathBytes) return fs::Failure::kNameTooLong;
  const std::vector<std::string_view> asked = components_of(path);
  const ServedExport* best = nullptr;
  const auto& table = exports_.current();
  for (const ServedExport& served : *table) {
    const std::vector<std::string_view> name = components_of(served.settings.name);
    const auto [name_end, rest] =
        std::mismatch(name.begin(), name.end(), asked.begin(), asked.end());
    if (name_end != name.end() || (best != nullptr && asked.end() - rest >= std::ssize(below))) {
      continue;
    }
    best = &served;
    below.assign(rest, asked.end());
  }
  if (best == nullptr) return fs::Failure::kAccessDenied;
  return enter(caller, table, *best);
}

fs::Result<void> Gate::check_same_export(const fs::Handle& first, const fs::Handle& second) {
  const auto served = export_of(*exports_.current(), second);
  if (!served) return served.error();
  if (claimed_export(first) != claimed_export(second)) return fs::Failure::kCrossDevice;
  return {};
}

}  // namespace nfs::local
