#include "server/run/publication.h"

#include <algorithm>

#include "nfs/numbers.h"

namespace server::run {

using rpc::portmap::Publisher;

constexpr auto kCheckInterval = std::chrono::seconds(5);

std::vector<rpc::portmap::KnownProgram> known_programs() {
  return {{nfs::kNfsProgram, "NFS", "stop that server, or mount with port="},
          {nfs::kMountProgram, "MOUNT", "stop that server, or mount with mountport="},
          {nfs::kLockProgram, "the lock manager",
           "NFSv3 clients' locks hang or fail until it ends. It is usually the kernel's lockd, so "
           "stop nfs-server, and this machine's NFSv3 mounts without nolock"},
          {nfs::kQuotaProgram, "rquota", "stop rpc.rquotad, since this server answers for it"},
          {nfs::kAclProgram, "NFSACL", "clients find it on the NFS port anyway"}};
}

Publication::Publication(const conf::ServerSettings& settings, Services& services,
                         Listeners& listeners)
    : services_(services), listeners_(listeners) {
  if (settings.portmap != conf::AutoOrOff::kAuto) return;
  wanted_ = {.listen = addresses_of(settings.listen),
             .offers = services.offers(listeners.ports()),
             .known_programs = known_programs()};
}

io::Task<> Publication::renew() {
  co_await take_turn();
  if (publisher_ && add_new_offers()) {
    co_await publisher_->stop();
    publisher_.reset();
  }
  if (publisher_) {
    co_await publisher_->refresh();
  } else if (wanted_) {
    auto starting = Publisher::start(*wanted_);
    publisher_ = co_await starting;
  }
  if (publisher_) log_notices();
  locks_were_published_ |= publisher_ && publisher_->publishes(nfs::kLockProgram);
  co_await services_.begin(locks_were_published_);
  end_turn();
}

// A new upstream has every version, which the exports may not.
bool Publication::add_new_offers() {
  std::vector<rpc::portmap::Offer>& offers = wanted_->offers;
  const size_t before = offers.size();
  for (const rpc::portmap::Offer& offer : services_.offers(listeners_.ports())) {
    if (std::ranges::count(offers, offer) == 0) offers.push_back(offer);
  }
  return offers.size() > before;
}

io::Detached Publication::check() {
  co_await take_turn();
  const std::vector<std::string> earlier = publisher_->notices();
  co_await publisher_->check();
  if (publisher_->notices() != earlier) {
    log_notices();
    if (publisher_->notices().empty()) io::log(io::LogLevel::kInfo, "portmap: registered again");
  }
  if (!locks_were_published_ && publisher_->publishes(nfs::kLockProgram)) {
    locks_were_published_ = true;
    co_await services_.begin(true);
  }
  end_turn();
}

io::Task<> Publication::withdraw() {
  co_await take_turn();
  if (publisher_) co_await publisher_->stop();
}

io::Task<> Publication::take_turn() {
  while (is_busy_) co_await turn_ended_.wait();
  is_busy_ = true;
  next_check_.stop();
}

void Publication::end_turn() {
  listeners_.open_loopback();
  is_busy_ = false;
  turn_ended_.notify_all();
  // Nothing displaces an entry of the built-in portmapper.
  if (publisher_ && publisher_->mode() != Publisher::Mode::kAnswering) {
    next_check_.start(kCheckInterval);
  }
}

void Publication::log_notices() const {
  for (const std::string& notice : publisher_->notices()) {
    io::log_unlimited(io::LogLevel::kWarning, notice);
  }
}

bool Publication::lacks(uint32_t program) const {
  const auto is_it = [&](const rpc::portmap::Offer& offer) { return offer.program == program; };
  return publisher_ && !publisher_->publishes(program) &&
         std::any_of(wanted_->offers.begin(), wanted_->offers.end(), is_it);
}

void Publication::add_stats(stats::Snapshot& snapshot) const {
  snapshot.portmap = mode();
  for (const rpc::portmap::KnownProgram& program : known_programs()) {
    if (lacks(program.number)) ++snapshot.unregistered_programs;
  }
  if (publisher_) snapshot.portmap_notices = publisher_->notices();
  if (snapshot.locks && lacks(nfs::kLockProgram)) snapshot.locks->offered = false;
}

std::string_view Publication::mode() const {
  if (!publisher_) return "off";
  if (publisher_->mode() == Publisher::Mode::kRegistered) return "registered";
  return publisher_->mode() == Publisher::Mode::kAnswering ? "answering" : "unavailable";
}

}  // namespace server::run
