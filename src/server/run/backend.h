// What stands behind one service: local directories, or an upstream server.
#pragma once

#include <memory>
#include <vector>

#include "io/blocking_pool.h"
#include "nfs/local/file_place.h"
#include "rpc/dispatch/program.h"
#include "rpc/memory/memory.h"
#include "rpc/portmap/publisher.h"
#include "server/conf/config.h"
#include "server/stats/snapshot.h"

namespace server::run {

class HeldState;

// As they were bound.
struct Ports {
  uint16_t nfs = 0;
  uint16_t mount = 0;
  uint16_t nlm = 0;
  uint16_t mount_udp = 0;  // Not for a server that is only a proxy.
  uint16_t nlm_udp = 0;
};

// NFSv3, with the helpers that both back ends have.
std::vector<rpc::portmap::Offer> version_3_offers(const Ports& ports);

// Threads: any. reload() may block.
// Ownership: it must outlive its program sets.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::unique_ptr<rpc::ProgramSet> make_programs() = 0;
  virtual bool admits(const io::Address& peer, const io::Address& local) const = 0;
  // See rpc::Service.
  virtual bool awaits_name(const io::Address& /*peer*/, const io::Address& /*local*/) const {
    return false;
  }
  virtual std::vector<rpc::portmap::Offer> offers(const Ports& ports) const = 0;

  // Call it once the offers are published, and again whenever they are renewed.
  virtual io::Task<> begin(bool locks_are_published) = 0;
  // After an error nothing has changed.
  virtual io::Result<void> reload(const conf::Config& config) = 0;
  virtual void add_stats(stats::Snapshot& snapshot) const = 0;
  // Null for an upstream, which keeps its clients' state itself.
  virtual HeldState* held_state() { return nullptr; }
  virtual nfs::local::FilePlace place_of(std::string_view /*handle*/) const { return {}; }
  virtual std::optional<std::string> upstream_name() const { return std::nullopt; }
};

}  // namespace server::run
