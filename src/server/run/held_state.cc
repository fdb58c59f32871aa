#include "server/run/held_state.h"

#include <numeric>
#include <thread>

#include "io/log.h"
#include "rpc/audit/trail.h"

namespace server::run {
namespace {

using nfs::state::Held;
using nfs::state::Holder;
using report::LockListing;

constexpr size_t kMaxShownNameBytes = 200;
constexpr size_t kMaxListedPathBytes = 8 << 20;
constexpr auto kReleasePatience = std::chrono::seconds(3);
constexpr auto kReleasePoll = std::chrono::milliseconds(5);

uint64_t count_of_all(const LockListing::Client& client) {
  return std::accumulate(client.counts.begin(), client.counts.end(), uint64_t{0});
}

// An address never matches a name, since a client may call itself by another's.
io::Result<void> keep_only(std::string_view wanted, LockListing& listing) {
  const std::optional<io::Address> address = io::Address::parse(wanted);
  std::erase_if(listing.clients, [&](const auto& client) {
    return address ? client->holder.address != address->host_text() : client->holder.name != wanted;
  });
  if (listing.clients.empty()) {
    return io::Error(ENOENT, fmt::format("no client '{}' holds anything; run `nfs-rdma-proxy "
                                         "locks`, and give an address or a name as it is listed",
                                         wanted));
  }
  const std::string& first = listing.clients.front()->holder.address;
  const std::string& last = listing.clients.back()->holder.address;
  if (first == last) return {};
  return io::Error(EINVAL, fmt::format("both {} and {} call themselves '{}'; give the address",
                                       first, last, wanted));
}

}  // namespace

void HeldState::for_each_held(const nfs::state::VisitHeld& visit) const {
  table_.for_each(visit);
  version_3_.for_each_share(visit);
  if (version_4_ != nullptr) version_4_->for_each_held(visit);
}

io::Result<LockListing> HeldState::find_clients(std::string_view wanted) const {
  std::map<std::string, LockListing::Client> found;
  const auto add = [&found](const std::vector<Holder>& holders) {
    for (const Holder& holder : holders) found[holder.client].holder = holder;
  };
  add(version_3_.holders());
  if (version_4_ != nullptr) add(version_4_->holders());
  for_each_held([&](const Held& held) {
    const std::string& client = held.owner.client;
    // Shares and unmonitored locks are on no record.
    if (!found.contains(client) && io::Address::parse(client)) add({{client, 3, client}});
    const auto at = found.find(client);
    if (at != found.end()) ++at->second.counts.at(static_cast<size_t>(held.kind));
  });

  LockListing listing;
  for (auto& [key, client] : found) {
    if (count_of_all(client) == 0 && client.holder.standing != Holder::Standing::kAwaited) continue;
    client.holder.name = io::printable(client.holder.name.substr(0, kMaxShownNameBytes));
    listing.clients.push_back(std::make_unique<LockListing::Client>(std::move(client)));
  }
  std::ranges::stable_sort(listing.clients, {}, [](const auto& one) {
    return std::tie(one->holder.address, one->holder.version, one->holder.name);
  });
  if (wanted.empty()) return listing;
  if (auto kept = keep_only(wanted, listing); !kept) return kept.error();
  return listing;
}

void HeldState::add_entries(LockListing& listing, size_t max_rows) const {
  std::map<std::string_view, const LockListing::Client*> clients;
  for (const auto& client : listing.clients) clients[client->holder.client] = client.get();
  std::array<std::vector<LockListing::Entry>, Held::kKinds> by_kind;
  uint64_t count = 0;
  for_each_held([&](const Held& held) {
    const auto client = clients.find(held.owner.client);
    if (client == clients.end()) return;
    ++count;
    auto& entries = by_kind.at(static_cast<size_t>(held.kind));
    if (entries.size() < max_rows) entries.push_back({held, client->second});
  });

  size_t path_bytes = 0;
  for (auto& entries : by_kind) {
    for (LockListing::Entry& entry : entries) {
      if (listing.entries.size() == max_rows || path_bytes > kMaxListedPathBytes) break;
      const Held& held = entry.held;
      entry.file =
          exports_.whereabouts(held.file, held.pin ? held.pin->path() : table_.path_of(held.file));
      path_bytes += entry.file.path.size();
      listing.entries.push_back(std::move(entry));
    }
  }
  listing.entries_left_out = count - listing.entries.size();
  std::ranges::stable_sort(listing.entries, {}, [](const LockListing::Entry& entry) {
    return std::tie(entry.file.path, entry.file.inode);
  });
}

io::Result<std::string> HeldState::list(std::string_view client, size_t max_rows) const {
  // A file may be closed while the listing has the last hold on it.
  nfs::local::LocalExports::keep_this_thread_from_blocking();
  auto listing = find_clients(client);
  if (!listing) return listing.error();
  if (listing->clients.size() > max_rows) {
    listing->clients_left_out = listing->clients.size() - max_rows;
    listing->clients.resize(max_rows);
  }
  add_entries(*listing, max_rows);
  return report::locks_json(*listing);
}

io::Result<std::string> HeldState::release(std::string_view client) {
  if (client.empty()) return io::Error::fixed(EINVAL, "name the client to release");
  const auto listing = find_clients(client);
  if (!listing) return listing.error();
  for (const auto& one : listing->clients) {
    const Holder& holder = one->holder;
    const std::optional<io::Address> address = io::Address::parse(holder.address);
    const auto evicted =
        holder.version == 3 ? version_3_.evict(*address) : version_4_->evict(holder);
    if (!evicted) {
      return io::Error(EIO, fmt::format("{} keeps what it holds by NFSv{}, since it could reclaim "
                                        "that after a restart: {}; make state_dir writable",
                                        client, holder.version, evicted.error().message()));
    }
    io::log(io::LogLevel::kWarning,
            "released all that {} held by NFSv{}, as an administrator asked",
            address ? holder.address : holder.name, holder.version);
    rpc::audit::record({.client = address,
                        .version = holder.version,
                        .operation = "release",
                        .place = {.name = address ? "" : holder.name}});
  }
  std::vector<std::string> warnings;
  if (!await_locks_gone(*listing)) {
    warnings.emplace_back(
        "it still has locks: either it is alive and has locked again, or a file system does not "
        "answer, and they go when that does");
  }
  return report::released_json(*listing, warnings);
}

bool HeldState::await_locks_gone(const LockListing& listing) const {
  const auto has_any = [this](const auto& one) { return table_.has_client(one->holder.client); };
  const auto deadline = io::Clock::now() + kReleasePatience;
  while (std::ranges::any_of(listing.clients, has_any)) {
    if (io::Clock::now() >= deadline) return false;
    std::this_thread::sleep_for(kReleasePoll);
  }
  return true;
}

}  // namespace server::run
