// The server behind the proxy, as all workers know it.
#pragma once

#include "nfs/access/reloadable.h"
#include "nfs/proxy/address_rotation.h"
#include "nfs/proxy/counters.h"
#include "nfs/proxy/loop_detector.h"
#include "nfs/proxy/settings.h"

namespace nfs::proxy {

// Each part is thread-safe.
struct Upstream {
  explicit Upstream(Settings initial) : settings(std::move(initial)), policy(settings.policy) {}

  const Settings settings;  // Its policy is the one at the start.
  access::Reloadable<Policy> policy;
  AllCounters counters;
  AddressRotation addresses;
  LoopDetector loops;
};

}  // namespace nfs::proxy
