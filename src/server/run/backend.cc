#include "server/run/backend.h"

#include "nfs/numbers.h"

namespace server::run {

using rpc::portmap::Offer;

std::vector<Offer> version_3_offers(const Ports& ports) {
  return {{nfs::kNfsProgram, 3, ports.nfs},
          {nfs::kAclProgram, nfs::kAclVersion, ports.nfs},
          {nfs::kMountProgram, nfs::kMountVersion, ports.mount},
          {nfs::kLockProgram, nfs::kLockVersion, ports.nlm},
          {nfs::kLockProgram, nfs::kLockVersion, ports.nlm_udp, Offer::Reach::kUdp}};
}

}  // namespace server::run
