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
  using Lease = std::shared_ptr<const io::Personality>;

  RingCredentials(io::Ring& ring, const ServerIdentity& self) : ring_(ring), self_(self) {}

  io::Task<Lease> lease(const Identity& identity);

 private:
  struct Stored {
    Identity identity;
    Lease personality;
  };

  // Not on the loop, whose thread keeps its credentials.
  Lease store(const Identity& identity);

  io::Ring& ring_;
  const ServerIdentity& self_;
  const Lease own_ = std::make_shared<io::Personality>(io::Personality::kOwn);
  std::list<Stored> recent_;  // The latest first.
};

}  // namespace nfs::local
