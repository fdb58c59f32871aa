// The jemalloc strategy: an arena of its own, whose extent hooks give it registered pages.
//
// jemalloc runs the hooks only inside the calls below, and so under the pool's lock: the arena
// never decays by itself, and is purged when the pool wants pages back. The program must not purge
// it too. The hooks cannot defend against that: jemalloc retains an extent that they refuse, and
// would hand it out after the pool had unmapped its region.
#include <jemalloc/jemalloc.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "rdma/pool/regions/address_map.h"
#include "rdma/pool/strategies/fit_heap.h"
#include "rdma/pool/strategies/heap.h"
#include "rdma/verbs/system.h"

namespace rdmapool::detail {
namespace {

// jemalloc pads a large buffer by a page, so one region_size rarely holds what it seems to.
constexpr size_t kPreferredRegionBytes = size_t{4} << 20;
constexpr size_t kLargestSlabPages = 8;

// The argument of experimental.arenas_create_ext, which the public header does not declare.
struct ArenaConfig {
  extent_hooks_t* extent_hooks;
  bool metadata_use_hooks;
};

class JemallocHeap final : public Heap {
 public:
  JemallocHeap(size_t region_size, FragmentStore& store) noexcept
      : region_size_(region_size),
        store_(store),
        pages_(region_size, store, std::max(2 * region_size, kPreferredRegionBytes)) {}

  ~JemallocHeap() override {
    if (arena_) mallctl(control("destroy").c_str(), nullptr, nullptr, nullptr, 0);
  }

  Result<void> create_arena() {
    // Its records stay out of registered memory, which a peer may be able to write.
    ArenaConfig config{&hooks_.table, /*metadata_use_hooks=*/false};
    unsigned arena = 0;
    size_t arena_size = sizeof arena;
    int code =
        mallctl("experimental.arenas_create_ext", &arena, &arena_size, &config, sizeof config);
    if (code == 0) {
      arena_ = arena;
      ssize_t never = -1;
      code = mallctl(control("dirty_decay_ms").c_str(), nullptr, nullptr, &never, sizeof never);
    }
    if (code == 0) code = mallctlnametomib(control("purge").c_str(), purge_, &purge_length_);
    if (code == 0) return {};
    return system_error(code, "cannot create a jemalloc arena",
                        "use jemalloc 5.3 or later, and fewer than 4000 pools and partitions");
  }

  Fragment* carve(Shape shape, Search search) noexcept override {
    search_ = search;
    void* address = allocate(shape);
    if (address == nullptr) {
      purge();
      address = allocate(shape);
    }
    if (address == nullptr) return nullptr;
    if (Region* region = AddressMap::region_at(address)) {
      return store_.make(region, static_cast<std::byte*>(address), shape.bytes);
    }
    // For a thread that is exiting, jemalloc ignores the arena and gives ordinary memory.
    dallocx(address, MALLOCX_TCACHE_NONE);
    purge();
    return store_.reserve() ? pages_.carve(shape, search) : nullptr;
  }

  void take_back(Fragment* fragment) noexcept override {
    const bool bypassed_jemalloc =
        fragment->below != nullptr || fragment->region->lowest == fragment;
    if (bypassed_jemalloc) return pages_.take_back(fragment);
    dallocx(fragment->data, MALLOCX_TCACHE_NONE);
    store_.recycle(fragment);
  }

  RegionPlan plan(Shape shape, size_t room_bytes) noexcept override {
    const size_t page_bytes = system_page_bytes();
    const size_t usable_bytes = std::max(nallocx(shape.bytes, flags(shape)), shape.bytes);
    const size_t extent_bytes = std::max(usable_bytes + page_bytes, kLargestSlabPages * page_bytes);
    const size_t preferred_bytes = std::min(kPreferredRegionBytes, room_bytes);
    return {std::max(pages_.plan({extent_bytes, page_bytes}, room_bytes).bytes,
                     preferred_bytes / region_size_ * region_size_),
            shape.alignment};
  }

  RegionPlan plan_ahead(size_t bytes) noexcept override { return pages_.plan_ahead(bytes); }

  void add(Region& region) noexcept override { pages_.add(region); }

  void remove(Region& region) noexcept override {
    purge();
    pages_.remove(region);
  }

  size_t largest_free_bytes() const noexcept override {
    purge();
    return pages_.largest_free_bytes();
  }

 private:
  // jemalloc hands the table back to each hook, which finds the heap beside it.
  struct Hooks {
    extent_hooks_t table;
    JemallocHeap* heap;
  };

  static JemallocHeap& owner(extent_hooks_t* table) noexcept {
    return *reinterpret_cast<Hooks*>(table)->heap;
  }

  static Fragment* extent_at(const void* address) noexcept {
    Fragment* extent = AddressMap::region_at(address)->lowest;
    while (extent->data != address) extent = extent->above;
    return extent;
  }

  // A request that need not be committed is for address space ahead of need, in ever larger
  // pieces, which would all be registered. Refused that, jemalloc asks for just what it needs.
  static void* alloc_hook(extent_hooks_t* table, void* wanted_address, size_t bytes,
                          size_t alignment, bool* zeroed, bool* committed, unsigned /*arena*/) {
    JemallocHeap& heap = owner(table);
    if (wanted_address != nullptr || *zeroed || !*committed || !heap.store_.reserve()) {
      return nullptr;
    }
    const Fragment* extent = heap.pages_.carve({bytes, alignment}, heap.search_);
    return extent != nullptr ? extent->data : nullptr;
  }

  // The hooks below return true to refuse.
  static bool dalloc_hook(extent_hooks_t* table, void* address, size_t /*bytes*/,
                          bool /*committed*/, unsigned /*arena*/) {
    owner(table).pages_.take_back(extent_at(address));
    return false;
  }

  static bool split_hook(extent_hooks_t* table, void* address, size_t /*bytes*/, size_t lower_bytes,
                         size_t /*upper_bytes*/, bool /*committed*/, unsigned /*arena*/) {
    FragmentStore& store = owner(table).store_;
    if (!store.reserve()) return true;
    store.split(extent_at(address), lower_bytes);
    return false;
  }

  // Regions can be adjacent, but have different keys.
  static bool merge_hook(extent_hooks_t* table, void* lower, size_t /*lower_bytes*/, void* upper,
                         size_t /*upper_bytes*/, bool /*committed*/, unsigned /*arena*/) {
    if (AddressMap::region_at(lower) != AddressMap::region_at(upper)) return true;
    owner(table).store_.absorb_above(extent_at(lower));
    return false;
  }

  // jemalloc's thread cache is shared by all arenas, and would hand out unregistered memory.
  int flags(Shape shape) const noexcept {
    return MALLOCX_ARENA(*arena_) | MALLOCX_TCACHE_NONE |
           MALLOCX_LG_ALIGN(std::countr_zero(shape.alignment));
  }

  void* allocate(Shape shape) const noexcept { return mallocx(shape.bytes, flags(shape)); }

  void purge() const noexcept { mallctlbymib(purge_, purge_length_, nullptr, nullptr, nullptr, 0); }

  std::string control(const char* name) const {
    return "arena." + std::to_string(*arena_) + "." + name;
  }

  const size_t region_size_;
  FragmentStore& store_;
  FitHeap pages_;
  // There is no hook to purge or decommit: the device would keep the old pages.
  Hooks hooks_{
      {.alloc = alloc_hook, .dalloc = dalloc_hook, .split = split_hook, .merge = merge_hook}, this};
  std::optional<unsigned> arena_;
  Search search_ = Search::kQuick;
  size_t purge_[3] = {};
  size_t purge_length_ = std::size(purge_);
};

Result<std::unique_ptr<Heap>> make_jemalloc_heap(const PoolSettings& settings,
                                                 FragmentStore& store) {
  auto heap = std::make_unique<JemallocHeap>(settings.region_size, store);
  if (const auto created = heap->create_arena(); !created) return created.error();
  return heap;
}

// Linking the add-on is all that a program has to do.
[[gnu::constructor]] void announce_jemalloc_heap() { provide_jemalloc_heap(make_jemalloc_heap); }

}  // namespace
}  // namespace rdmapool::detail
