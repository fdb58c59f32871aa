#include "server/run/publication.h"

#include "nfs/numbers.h"
#include "server/run/listeners.h"

namespace server::run {

using rpc::portmap::Publisher;

std::vector<rpc::portmap::KnownProgram> known_programs() {
  return {{nfs::kNfsProgram, "NFS", "stop that server, or mount with port="},
          {nfs::kMountProgram, "MOUNT", "stop that server, or mount with mountport="},
          {nfs::kLockProgram, "the lock manager",
           "that is usually the kernel's lockd, which runs for nfs-server and for NFSv3 "
           "mounts without nolock"},
          {nfs::kAclProgram, "NFSACL", "clients find it on the NFS port anyway"}};
}

Publication::Publication(const conf::ServerSettings& settings, Services& services,
                         const Ports& ports)
    : services_(services) {
  if (settings.portmap != conf::AutoOrOff::kAuto) return;
  wanted_ = {.listen = addresses_of(settings.listen),
             .offers = services.offers(ports),
             .known_programs = known_programs()};
}

io::Task<> Publication::renew() {
  if (publisher_) {
    co_await publisher_->refresh();
  } else if (wanted_) {
    auto starting = Publisher::start(*wanted_);
    publisher_ = co_await starting;
  }
  if (publisher_) {
    for (const std::string& notice : publisher_->notices()) {
      io::log_unlimited(io::LogLevel::kWarning, notice);
    }
  }
  const bool locks_are_published = publisher_ && publisher_->publishes(nfs::kLockProgram);
  co_await services_.begin(locks_are_published);
}

io::Task<> Publication::withdraw() {
  if (publisher_) co_await publisher_->stop();
}

std::string_view Publication::mode() const {
  if (!publisher_) return "off";
  if (publisher_->mode() == Publisher::Mode::kRegistered) return "registered";
  return publisher_->mode() == Publisher::Mode::kAnswering ? "answering" : "unavailable";
}

}  // namespace server::run
