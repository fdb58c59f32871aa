#include "rdma/pool/regions/region_set.h"

#include <algorithm>

#include "rdma/pool/regions/address_map.h"

namespace rdmapool::detail {

std::list<Region>& RegionSet::list_of(const Region& region) noexcept {
  if (region.keep != Keep::kNo) return kept_;
  return is_idle(region) ? idle_ : busy_;
}

void RegionSet::count(const Region& region, Sign sign) noexcept {
  const size_t change = region.bytes() * static_cast<size_t>(sign);
  for (RegionTally* tally : {&tally_, &region.owner->tally}) {
    tally->registered_bytes += change;
    if (region.keep == Keep::kPreallocated) tally->preallocated_bytes += change;
    if (region.keep == Keep::kReserved) tally->reserved_bytes += change;
    if (region.keep == Keep::kCallers) tally->callers_bytes += change;
  }
  if (region.mapping.pages() == PageKind::kHugetlb) hugetlb_bytes_ += change;
  if (is_idle(region)) count_idle(region, sign);
}

void RegionSet::count_idle(const Region& region, Sign sign) noexcept {
  const size_t change = region.bytes() * static_cast<size_t>(sign);
  unused_bytes_ += change;
  if (!is_spare(region)) return;
  tally_.spare_bytes += change;
  region.owner->tally.spare_bytes += change;
}

bool RegionSet::add(std::list<Region>& fresh) noexcept {
  Region& region = fresh.front();
  region.position = fresh.begin();
  region.serial = ++registrations_;
  const bool has_records = store_.reserve();
  std::list<Region>& list = has_records ? list_of(region) : leaving_;
  list.splice(&list == &kept_ ? list.begin() : list.end(), fresh);
  if (!has_records) return false;
  region.owner->heap->add(region);
  count(region, Sign::kPlus);
  peak_registered_bytes_ = std::max(peak_registered_bytes_, tally_.registered_bytes);
  return true;
}

void RegionSet::release(Region& idle_region) noexcept {
  idle_region.owner->heap->remove(idle_region);
  count(idle_region, Sign::kMinus);
  leaving_.splice(leaving_.end(), list_of(idle_region), idle_region.position);
}

void RegionSet::keep_at_most(const PartitionState& partition, Keep keep, size_t bytes) noexcept {
  const RegionTally& tally = partition.tally;
  const size_t& kept_bytes =
      keep == Keep::kReserved ? tally.reserved_bytes : tally.preallocated_bytes;
  for (auto next = kept_.begin(); next != kept_.end() && kept_bytes > bytes;) {
    Region& region = *next++;
    if (region.owner != &partition || region.keep != keep) continue;
    if (is_idle(region)) {
      release(region);
      continue;
    }
    if (kept_bytes - region.bytes() < bytes) continue;
    count(region, Sign::kMinus);
    region.keep = Keep::kNo;
    count(region, Sign::kPlus);
    busy_.splice(busy_.end(), kept_, region.position);
    watch_.recount(region);
  }
}

Block RegionSet::lend(PartitionState& partition, Shape shape, uint8_t size_class,
                      Search search) noexcept {
  Fragment* fragment = store_.reserve() ? partition.heap->carve(shape, search) : nullptr;
  return fragment != nullptr ? note_lent(fragment, size_class) : Block{};
}

Block RegionSet::lend_to_cache(PartitionState& partition, Shape shape,
                               uint8_t size_class) noexcept {
  Fragment* fragment = store_.reserve() ? partition.heap->carve(shape, Search::kGaps) : nullptr;
  if (fragment == nullptr) return {};
  if (fragment->region->admits_caching()) return note_lent(fragment, size_class);
  partition.heap->take_back(fragment);
  return {};
}

Block RegionSet::note_lent(Fragment* fragment, uint8_t size_class) noexcept {
  AddressMap::add(fragment);
  fragment->size_class = size_class;
  Region& region = *fragment->region;
  if (is_idle(region)) {
    count_idle(region, Sign::kMinus);
    if (region.keep == Keep::kNo) busy_.splice(busy_.end(), idle_, region.position);
    region.seen_idle_at.reset();
  }
  ++region.lent_fragments;
  if (size_class == 0 && region.uncacheable_fragments++ == 0) watch_.recount(region);
  region.lent_bytes += fragment->bytes;
  region.owner->lent_bytes += fragment->bytes;
  lent_bytes_ += fragment->bytes;
  ++lent_fragments_;
  return {fragment->data, Origin(&region, size_class)};
}

void RegionSet::take_back(Block block) noexcept {
  Fragment* fragment = AddressMap::fragment_of(block);
  Region& region = *fragment->region;
  region.lent_bytes -= fragment->bytes;
  region.owner->lent_bytes -= fragment->bytes;
  lent_bytes_ -= fragment->bytes;
  --lent_fragments_;
  if (fragment->size_class == 0 && --region.uncacheable_fragments == 0) watch_.recount(region);
  region.owner->heap->take_back(fragment);
  if (--region.lent_fragments == 0) note_idle(region);
}

void RegionSet::note_idle(Region& region) noexcept {
  if (region.keep == Keep::kNo) idle_.splice(idle_.end(), busy_, region.position);
  count_idle(region, Sign::kPlus);
  watch_.close(region);
  const PartitionState& owner = *region.owner;
  const bool over_own_cap = owner.tally.capped_bytes() > owner.limits.max_size;
  if (is_spare(region) && (region.single_use || region.has_stray_key || over_own_cap))
    release(region);
}

void RegionSet::close_unwatched() noexcept {
  for (Region& region : busy_) {
    if (region.is_unwatched) watch_.close(region);
  }
}

bool RegionSet::has_lent(const PartitionState& partition) const noexcept {
  const auto lends = [&](const Region& region) {
    return region.owner == &partition && !is_idle(region);
  };
  return std::ranges::any_of(busy_, lends) || std::ranges::any_of(kept_, lends);
}

PoolStats RegionSet::stats() const noexcept {
  PoolStats stats;
  const size_t busy_bytes = tally_.registered_bytes - unused_bytes_;
  stats.registered_bytes = tally_.registered_bytes;
  stats.in_use_bytes = lent_bytes_;
  stats.free_bytes = busy_bytes - lent_bytes_;
  stats.unused_bytes = unused_bytes_;
  stats.peak_registered_bytes = peak_registered_bytes_;
  stats.hugetlb_bytes = hugetlb_bytes_;
  if (busy_bytes != 0) {
    stats.fragmentation = static_cast<double>(stats.free_bytes) / static_cast<double>(busy_bytes);
  }
  stats.regions = busy_.size() + idle_.size() + kept_.size();
  stats.live_buffers = lent_fragments_;
  stats.registrations = registrations_;
  stats.deregistrations = registrations_ - stats.regions;
  return stats;
}

std::vector<RegionInfo> RegionSet::describe() const {
  std::vector<const Region*> all;
  for (const auto* list : {&busy_, &idle_, &kept_}) {
    for (const Region& region : *list) all.push_back(&region);
  }
  std::sort(all.begin(), all.end(),
            [](const Region* a, const Region* b) { return a->serial < b->serial; });
  std::vector<RegionInfo> described;
  described.reserve(all.size());
  for (const Region* region : all) {
    described.push_back({region->data(), region->bytes(), region->lent_bytes,
                         region->lent_fragments, region->owner->id, region->owner->access,
                         region->mapping.pages()});
  }
  return described;
}

}  // namespace rdmapool::detail
