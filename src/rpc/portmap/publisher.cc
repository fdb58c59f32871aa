#include "rpc/portmap/publisher.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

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
    const auto add = [&](const io::Address& address, bool datagram) {
      entries.push_back({offer.program, offer.version, netid_of(address.family(), datagram),
                         universal_address(address), std::to_string(geteuid())});
    };
    if (offer.reach == Offer::Reach::kLoopbackUdp) {
      add(loopback_address(AF_INET, offer.port), true);
      continue;
    }
    for (const int family : {AF_INET, AF_INET6}) {
      if (has_family(settings.listen, family)) add(wildcard_address(family, offer.port), false);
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

// Those of `table` that stand in the way of `wanted`.
Entries rivals_of(const Entries& wanted, const Entries& table) {
  Entries rivals;
  for (const Entry& entry : table) {
    const bool competes = any_entry(wanted, [&](const Entry& ours) {
      return ours.program == entry.program && ours.version == entry.version;
    });
    if (competes && !contains(wanted, entry)) rivals.push_back(entry);
  }
  return rivals;
}

// A port that this server has bound is nobody else's, although it is in use.
const Entry* find_live(const Entries& rivals, const Entries& ours) {
  for (const Entry& rival : rivals) {
    const bool on_our_port = any_entry(ours, [&](const Entry& entry) {
      return is_datagram(entry) == is_datagram(rival) && port_of(entry) == port_of(rival);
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
  mode_ = Mode::kUnavailable;
  published_.clear();
  notices_.clear();
  std::vector<ServerAddress> candidates;
  candidates.emplace_back(UnixSocket{settings_.rpcbind_socket});
  candidates.emplace_back(loopback_address(AF_INET, settings_.port));
  for (const ServerAddress& candidate : candidates) {
    const bool running = co_await register_with(candidate);
    if (running) co_return;
  }
  answer();
}

io::Task<bool> Publisher::register_with(const ServerAddress& address) {
  Rpcbind rpcbind(address);
  const auto table = co_await rpcbind.dump();
  if (!table) co_return false;
  mode_ = Mode::kRegistered;
  rpcbind_ = address;

  const Entries ours = entries_of(settings_);
  std::map<uint32_t, Entries> by_program;
  for (const Entry& entry : ours) by_program[entry.program].push_back(entry);
  for (const auto& [program, wanted] : by_program) {
    const Entries rivals = rivals_of(wanted, *table);
    if (const Entry* live = find_live(rivals, ours)) {
      notices_.push_back(left_alone_notice(*live, settings_));
      continue;
    }
    const auto replaced = co_await replace(rpcbind, rivals, wanted, *table);
    if (replaced) {
      published_.push_back(program);
    } else {
      notices_.push_back(
          fmt::format("portmap: cannot register program {0}: {1}; as root, take out what is in "
                      "the way with `rpcinfo -d {0} {2}`",
                      program, replaced.error().message(), wanted.front().version));
    }
  }
  co_return true;
}

void Publisher::answer() {
  Entries entries;
  add_own_entries(settings_, entries);
  for (Entry& entry : entries_of(settings_)) entries.push_back(std::move(entry));
  auto responder = std::make_unique<Responder>(std::move(entries));
  for (const io::Address& address : settings_.listen) {
    const auto listening = responder->listen(address.with_port(settings_.port));
    if (listening) continue;
    notices_.push_back(fmt::format(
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
    if (!contains(*table, entry)) continue;
    // What stays behind is replaced at the next start.
    const auto removed = co_await rpcbind.unset(entry);
    if (!removed && removed.error().code() != EPERM) co_return;
  }
}

bool Publisher::publishes(uint32_t program) const {
  return std::find(published_.begin(), published_.end(), program) != published_.end();
}

}  // namespace rpc::portmap
