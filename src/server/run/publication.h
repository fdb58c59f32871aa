// The services' entries in the portmapper.
#pragma once

#include "server/run/services.h"

namespace server::run {

// What to tell the administrator when another server has registered one of the programs.
std::vector<rpc::portmap::KnownProgram> known_programs();

// Threads: only the loop that made it.
// Ownership: await withdraw() before destroying it.
class Publication {
 public:
  Publication(const conf::ServerSettings& settings, Services& services, const Ports& ports);

  // Publishes the services unless portmap is off, and then lets them begin. Calling it again
  // registers whatever rpcbind has lost.
  io::Task<> renew();
  io::Task<> withdraw();

  // As `stats` shows it.
  std::string_view mode() const;

 private:
  Services& services_;
  std::optional<rpc::portmap::PublisherSettings> wanted_;
  std::unique_ptr<rpc::portmap::Publisher> publisher_;
};

}  // namespace server::run
