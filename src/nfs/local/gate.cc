#include "nfs/local/gate.h"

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
                     const Self& self) {
  if (!self.can_switch) return {self.uid, self.gid};
  if (!caller.credentials) return {map.anon_uid, map.anon_gid};
  return {*caller.credentials, map};
}

}  // namespace

Gate::Gate(Shared& shared) : shared_(shared) {
  const std::lock_guard lock(shared_.exports_mutex);
  shared_.listeners.push_back(*this);
}

Gate::~Gate() {
  const std::lock_guard lock(shared_.exports_mutex);
  unlink();
  loop_.retract(refresh_);
}

const ExportTable& Gate::exports() {
  const uint64_t version = shared_.exports_version.load();
  if (!exports_ || version != exports_version_) {
    exports_ = std::make_shared<const ExportTable>(shared_.copy_exports());
    exports_version_ = version;
  }
  return *exports_;
}

fs::Result<const Served*> Gate::export_of(const fs::Handle& handle) {
  if (!is_well_formed(handle)) return fs::Failure::kBadHandle;
  const ExportId id = claimed_export(handle);
  for (const Served& served : exports()) {
    if (served.volume->id() == id) return &served;
  }
  return fs::Failure::kStale;
}

fs::Result<Request> Gate::enter(const access::Caller& caller, const Served& served) {
  const access::Export& settings = served.settings;
  if (!settings.clients.allows(caller.peer, caller.local) ||
      (settings.secure && !caller.privileged_port)) {
    return fs::Failure::kAccessDenied;
  }
  return Request{&shared_, std::shared_ptr<const Served>(exports_, &served),
                 identity_of(caller, settings.identities, shared_.self)};
}

io::Task<fs::Result<Request>> Gate::admit(const access::Caller& caller, const fs::Handle& handle,
                                          Intent intent) {
  const auto served = export_of(handle);
  if (!served) co_return served.error();
  auto request = enter(caller, **served);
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
  const Served* best = nullptr;
  for (const Served& served : exports()) {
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
  return enter(caller, *best);
}

fs::Result<void> Gate::check_same_export(const fs::Handle& first, const fs::Handle& second) {
  const auto served = export_of(second);
  if (!served) return served.error();
  if (claimed_export(first) != claimed_export(second)) return fs::Failure::kCrossDevice;
  return {};
}

}  // namespace nfs::local
