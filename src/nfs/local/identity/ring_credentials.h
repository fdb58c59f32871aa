// The credentials that a loop's io_uring has stored for recent writers.
#pragma once

#include <list>

#include "io/ring.h"
#include "nfs/local/identity/identity.h"

namespace nfs::local {

// Threads: one loop's.
class RingCredentials {
 public:
  // Keeps its personality stored while it lasts. Null if the kernel would not store one.
  using PersonalityRef = std::shared_ptr<const io::Personality>;

  RingCredentials(io::Ring& ring, const ServerIdentity& server) : ring_(ring), server_(server) {}

  io::Task<PersonalityRef> personality_of(const Identity& identity);

 private:
  struct Stored {
    Identity identity;
    PersonalityRef personality;
  };

  // Not on the loop, whose thread keeps its credentials.
  PersonalityRef store(const Identity& identity);

  io::Ring& ring_;
  const ServerIdentity& server_;
  const PersonalityRef own_ = std::make_shared<io::Personality>(io::Personality::kOwn);
  std::list<Stored> recent_;  // The latest first.
};

}  // namespace nfs::local
