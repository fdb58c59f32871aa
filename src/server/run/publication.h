// The services' entries in the portmapper.
#pragma once

#include "io/wakeup.h"
#include "server/run/listeners.h"
#include "server/run/services.h"

namespace server::run {

// What to tell the administrator when another server has registered one of the programs.
std::vector<rpc::portmap::KnownProgram> known_programs();

// Nothing tells a server that its entry is gone, so this looks every few seconds.
//
// Threads: only the loop that made it.
// Ownership: stop the listeners, and then await withdraw(), before destroying it.
class Publication {
 public:
  Publication(const conf::ServerSettings& settings, Services& services, Listeners& listeners);

  // Publishes the services unless portmap is off, and then lets them begin. Calling it again
  // registers at once whatever rpcbind has lost.
  io::Task<> renew();
  io::Task<> withdraw();

  // After the services have added theirs.
  void add_stats(stats::Snapshot& snapshot) const;

 private:
  bool add_new_offers();
  io::Detached check();
  io::Task<> take_turn();
  void end_turn();
  void log_notices() const;
  bool lacks(uint32_t program) const;
  std::string_view mode() const;

  Services& services_;
  Listeners& listeners_;
  std::optional<rpc::portmap::PublisherSettings> wanted_;
  std::unique_ptr<rpc::portmap::Publisher> publisher_;
  // Once true it stays so. Clients that have found the lock manager go on using it.
  bool locks_were_published_ = false;
  bool is_busy_ = false;
  io::Condition turn_ended_;
  io::Timer next_check_{[this] { check(); }};
};

}  // namespace server::run
