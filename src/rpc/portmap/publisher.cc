#include "rpc/portmap/publisher.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "io/wakeup.h"
#include "rpc/portmap/responder.h"
#include "rpc/portmap/rpcbind.h"

namespace rpc::portmap {
namespace {

using Entries = std::vector<Entry>;

std::string left_alone_notice(const Entry& rival, const PublisherSettings& settings) {
  KnownProgram program{rival.program, "a program", "stop that server to publish this one"};
  for (const KnownProgram& known : settings.known_programs) {
    if (known.number == rival.program) program = known;
  }
  return fmt::format("portmap: another server has registered {} ({}) on port {}, and keeps it; {}",
                     program.name, program.number, port_of(rival), program.remedy);
}

bool has_family(const std::vector<io::Address>& addresses, int family) {
  return std::any_of(addresses.begin(), addresses.end(),
                     [&](const io::Address& address) { return address.family() == family; });
}

Entries entries_of(const PublisherSettings& settings) {
  Entries entries;
  for (const Offer& offer : settings.offers) {
    const bool datagram = offer.reach == Offer::Reach::kUdp;
    for (const int family : {AF_INET, AF_INET6}) {
      // statd looks for the lock manager over UDP and IPv4, whatever the clients use.
      if (!has_family(settings.listen, family) && !(datagram && family == AF_INET)) continue;
      entries.push_back({offer.program, offer.version, netid_of(family, datagram),
                         universal_address(wildcard_address(family, offer.port)),
                         std::to_string(geteuid())});
    }
  }
  return entries;
}

// The portmapper's entries for itself.
void add_own_entries(const PublisherSettings& settings, Entries& entries) {
  for (const int family : {AF_INET, AF_INET6}) {
    for (const bool datagram : {false, true}) {
      const uint32_t oldest = family == AF_INET ? kPortmapVersion : kRpcbindVersion;
      for (uint32_t version = kNewestVersion; version >= oldest; --version) {
        entries.push_back({kProgram, version, netid_of(family, datagram),
                           universal_address(wildcard_address(family, settings.port))});
      }
    }
  }
}

template <class Test>
bool any_entry(const Entries& entries, Test test) {
  return std::any_of(entries.begin(), entries.end(), test);
}

bool contains(const Entries& entries, const Entry& entry) {
  return any_entry(entries, [&](const Entry& other) {
    return other.program == entry.program && other.version == entry.version &&
           other.netid == entry.netid && other.address == entry.address;
  });
}

// Of a server that has the same port on other addresses, for a family or transport that this lacks.
bool is_companion(const Entry& entry, const Entries& wanted) {
  return any_entry(wanted, [&](const Entry& ours) { return port_of(ours) == port_of(entry); }) &&
         !any_entry(wanted, [&](const Entry& ours) { return ours.netid == entry.netid; }) &&
         is_alive(entry);
}

// Those of `table` that stand in the way of `wanted`.
Entries rivals_of(const Entries& wanted, const Entries& table) {
  Entries rivals;
  for (const Entry& entry : table) {
    const bool competes = any_entry(wanted, [&](const Entry& ours) {
      return ours.program == entry.program && ours.version == entry.version;
    });
    if (competes && !contains(wanted, entry) && !is_companion(entry, wanted))
      rivals.push_back(entry);
  }
  return rivals;
}

// A port that this server has bound is nobody else's, although it is in use.
const Entry* find_live(const Entries& rivals, const Entries& ours) {
  for (const Entry& rival : rivals) {
    const bool on_our_port = any_entry(ours, [&](const Entry& entry) {
      return entry.netid == rival.netid && port_of(entry) == port_of(rival);
    });
    if (!on_our_port && is_alive(rival)) return &rival;
  }
  return nullptr;
}

io::Task<io::Result<void>> replace(Rpcbind& rpcbind, const Entries& stale, const Entries& wanted,
                                   const Entries& table) {
  for (const Entry& entry : stale) {
    const auto removed = co_await rpcbind.unset(entry);
    if (!removed) co_return removed;
  }
  for (const Entry& entry : wanted) {
    if (contains(table, entry)) continue;
    const auto added = co_await rpcbind.set(entry);
    if (!added) co_return added;
  }
  co_return io::Result<void>();
}

}  // namespace

Publisher::Publisher(PublisherSettings settings) : settings_(std::move(settings)) {}

Publisher::~Publisher() = default;

io::Task<std::unique_ptr<Publisher>> Publisher::start(PublisherSettings settings) {
  std::unique_ptr<Publisher> publisher(new Publisher(std::move(settings)));
  co_await publisher->refresh();
  co_return publisher;
}

io::Task<> Publisher::refresh() {
  if (mode_ == Mode::kAnswering) co_return;
  const bool running = co_await register_anywhere(io::Duration::zero());
  if (!running) answer();
}

io::Task<> Publisher::check() {
  if (mode_ == Mode::kAnswering) co_return;
  const bool running = co_await register_anywhere(settings_.settling_time);
  if (running) co_return;
  // A portmapper that listed no Unix socket was another server's own, and went with it.
  if (!has_met_rpcbind_) co_return answer();
  give_up(
      "portmap: rpcbind does not answer, so clients cannot find MOUNT or the lock manager; start "
      "it, and this server registers again");
}

io::Task<bool> Publisher::register_anywhere(io::Duration settling_time) {
  std::vector<ServerAddress> candidates;
  candidates.emplace_back(UnixSocket{settings_.rpcbind_socket});
  candidates.emplace_back(loopback_address(AF_INET, settings_.port));
  for (const ServerAddress& candidate : candidates) {
    const bool running = co_await register_with(candidate, settling_time);
    if (running) co_return true;
  }
  co_return false;
}

io::Task<bool> Publisher::register_with(const ServerAddress& address, io::Duration settling_time) {
  Rpcbind rpcbind(address);
  const Entries ours = entries_of(settings_);
  auto table = co_await rpcbind.dump();
  const auto is_lost = [&](const Entry& entry) {
    return publishes(entry.program) && !contains(*table, entry);
  };
  // The kernel takes an entry out before it adds its own, and a mount would fail if this server
  // came between the two.
  if (table && settling_time > io::Duration::zero() && any_entry(ours, is_lost)) {
    co_await io::sleep_for(settling_time);
    table = co_await rpcbind.dump();
  }
  if (!table) co_return false;

  // The old ones stay until the end, since statistics may be read meanwhile.
  std::vector<uint32_t> published;
  std::vector<std::string> notices;
  std::map<uint32_t, Entries> by_program;
  for (const Entry& entry : ours) by_program[entry.program].push_back(entry);
  for (const auto& [program, wanted] : by_program) {
    const Entries rivals = rivals_of(wanted, *table);
    if (const Entry* live = find_live(rivals, ours)) {
      notices.push_back(left_alone_notice(*live, settings_));
      continue;
    }
    const auto replaced = co_await replace(rpcbind, rivals, wanted, *table);
    if (replaced) {
      published.push_back(program);
    } else {
      notices.push_back(
          fmt::format("portmap: cannot register program {0}: {1}; as root, take out what is in "
                      "the way with `rpcinfo -d {0} {2}`",
                      program, replaced.error().message(), wanted.front().version));
    }
  }
  mode_ = Mode::kRegistered;
  rpcbind_ = address;
  has_met_rpcbind_ |= any_entry(*table, [](const Entry& entry) {
    return entry.program == kProgram && entry.netid == "local";
  });
  published_ = std::move(published);
  notices_ = std::move(notices);
  co_return true;
}

void Publisher::give_up(std::string notice) {
  mode_ = Mode::kUnavailable;
  published_.clear();
  notices_ = {std::move(notice)};
}

void Publisher::answer() {
  Entries entries;
  add_own_entries(settings_, entries);
  for (Entry& entry : entries_of(settings_)) entries.push_back(std::move(entry));
  auto responder = std::make_unique<Responder>(std::move(entries));
  for (const io::Address& address : settings_.listen) {
    const auto listening = responder->listen(address.with_port(settings_.port));
    if (listening) continue;
    give_up(fmt::format(
        "portmap: rpcbind is not running, and this server {}; start rpcbind{}, or mount with "
        "port=, mountport= and nolock (locks then hold on each client alone)",
        listening.error().message(), listening.error().code() == EACCES ? ", run as root" : ""));
    return;
  }
  // This machine's own programs ask here: the kernel by IPv4, and libtirpc by IPv6 if it can. The
  // addresses above may cover these already.
  for (const int family : {AF_INET, AF_INET6}) {
    std::ignore = responder->listen(loopback_address(family, settings_.port));
  }
  responder_ = std::move(responder);
  mode_ = Mode::kAnswering;
  notices_.clear();
  published_.clear();
  for (const Offer& offer : settings_.offers) published_.push_back(offer.program);
}

io::Task<> Publisher::stop() {
  const Mode mode = std::exchange(mode_, Mode::kUnavailable);
  if (mode == Mode::kAnswering) co_await responder_->stop();
  if (mode == Mode::kRegistered) co_await unregister();
  published_.clear();
}

io::Task<> Publisher::unregister() {
  Rpcbind rpcbind(rpcbind_);
  const auto table = co_await rpcbind.dump();
  if (!table) co_return;
  const Entries ours = entries_of(settings_);
  for (const Entry& entry : ours) {
    if (!contains(*table, entry) || is_alive(entry)) continue;
    // What stays behind is replaced at the next start.
    const auto removed = co_await rpcbind.unset(entry);
    if (!removed && removed.error().code() != EPERM) co_return;
  }
}

bool Publisher::publishes(uint32_t program) const {
  return std::find(published_.begin(), published_.end(), program) != published_.end();
}

}  // namespace rpc::portmap
