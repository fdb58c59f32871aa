#include "nfs/v4/wire/owner_names.h"

#include <algorithm>

#include "io/log.h"

namespace nfs::v4 {
namespace {

constexpr auto kOwnerLifetime = std::chrono::seconds(60);
constexpr size_t kMaxMissingOwners = 128;
constexpr size_t kMaxLookedUpNameBytes = 512;

template <class Key>
void note_missing(std::vector<Key>& missing, const Key& key) {
  if (missing.size() < kMaxMissingOwners && std::ranges::count(missing, key) == 0) {
    missing.push_back(key);
  }
}

template <class T>
bool has_failed(const io::SysResult<T>& answer) {
  if (answer || answer.error().code == ENOENT) return false;
  io::log(io::LogLevel::kWarning, "cannot look up an NFSv4 owner: {}; see /etc/idmapd.conf",
          io::describe_errno(answer.error().code));
  return true;
}

}  // namespace

OwnerCache::OwnerCache(const OwnerDirectory& directory)
    : names_(
          [name_of = directory.name_of](const IdKey& key) {
            auto name = name_of(key.first, key.second);
            // Clients understand a number too, so no listing need wait for the directory.
            const bool is_named = !has_failed(name) && name;
            return std::make_shared<const Name>(
                Name{is_named ? std::move(*name) : std::to_string(key.second)});
          },
          kBytesEachWay, kOwnerLifetime),
      ids_(
          [id_of = directory.id_of](const NameKey& key) -> std::shared_ptr<const Id> {
            const auto id = id_of(key.first, key.second);
            if (has_failed(id)) return nullptr;
            return std::make_shared<const Id>(id ? Id{*id} : Id{});
          },
          kBytesEachWay, kOwnerLifetime) {}

void OwnerNames::encode(rpc::XdrWriter& out, OwnerKind kind, uint32_t id) {
  const OwnerCache::IdKey key{kind, id};
  const auto name = cache_.names_.find(key, io::Clock::now());
  if (!name) note_missing(missing_names_, key);
  out.string(name ? std::string_view(name->text) : "");
}

Result<uint32_t> OwnerNames::id_of(OwnerKind kind, std::string_view name) {
  if (name.size() > kMaxLookedUpNameBytes) return Status::kBadOwner;
  const auto id = cache_.ids_.find(OwnerCache::NameKey(kind, name), io::Clock::now());
  if (!id) {
    note_missing(missing_ids_, {kind, name});
    return uint32_t{0};
  }
  if (!id->number || *id->number == UINT32_MAX) return Status::kBadOwner;
  return *id->number;
}

io::Task<bool> OwnerNames::fetch_missing() {
  const auto ids = std::exchange(missing_names_, {});
  const auto names = std::exchange(missing_ids_, {});
  for (const OwnerCache::IdKey& id : ids) co_await cache_.names_.fetch(id, cache_.threads_);
  for (const auto& missing : names) {
    const OwnerCache::NameKey key(missing.first, missing.second);
    const auto id = co_await cache_.ids_.fetch(key, cache_.threads_);
    if (!id) co_return false;
  }
  co_return true;
}

}  // namespace nfs::v4
