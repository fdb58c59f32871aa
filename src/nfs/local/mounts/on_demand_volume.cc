#include "nfs/local/mounts/on_demand_volume.h"

namespace nfs::local {

std::shared_ptr<Volume> closed_off_loop(std::shared_ptr<Volume> volume, dev_t device,
                                        Closers& closers) {
  Volume* const borrowed = volume.get();
  return {borrowed, [&closers, device, held = std::move(volume)](Volume*) mutable {
            closers.close(device, std::move(held));
          }};
}

std::shared_ptr<Volume> OnDemandVolume::if_open() const {
  const std::lock_guard lock(mutex_);
  return volume_.lock();
}

std::shared_ptr<Volume> OnDemandVolume::open(const access::Export& settings, const HandleKey& key,
                                             Closers& closers) {
  auto opened = Volume::open(settings, key);
  if (!opened || (*opened)->root_handle() != root_) {
    is_outdated_ = true;
    return nullptr;
  }
  const std::lock_guard lock(mutex_);
  if (auto other = volume_.lock()) return other;
  auto volume = closed_off_loop(std::move(*opened), device_, closers);
  volume_ = volume;
  return volume;
}

}  // namespace nfs::local
