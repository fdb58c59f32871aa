// The server behind the proxy, as all workers know it.
#pragma once

#include "nfs/access/reloadable.h"
#include "nfs/proxy/address_rotation.h"
#include "nfs/proxy/counters.h"
#include "nfs/proxy/loop_detector.h"
#include "nfs/proxy/mount_watch.h"
#include "nfs/proxy/read_cache/block_cache.h"
#include "nfs/proxy/read_cache/trusted_answers.h"
#include "nfs/proxy/settings.h"

namespace nfs::proxy {

// Each part is thread-safe.
struct Upstream {
  Upstream(Settings initial, std::shared_ptr<LoopDetector> detector)
      : settings(std::move(initial)), policy(settings.policy), loops(std::move(detector)) {
    set_cache(settings.cache);
  }

  void set_cache(const CacheSettings& cache) {
    blocks.set_capacity(cache.size_bytes);
    answers.configure(cache);
  }

  const Settings settings;  // Its policy and its cache are those at the start.
  access::Reloadable<Policy> policy;
  AllCounters counters;
  AddressRotation addresses;
  const std::shared_ptr<LoopDetector> loops;
  BlockCache blocks{settings.timeouts.settle};
  TrustedAnswers answers;
  MountWatch mounts{settings.section};
};

}  // namespace nfs::proxy
