// A program that gives the library types of its own. It is built without RTTI, and also with the
// released headers. Link it with other_file.cc and the stub device.
#include <rdmapool/memory_resource.h>
#include <rdmapool/registrar.h>
#include <rdmapool/verbs.h>

#include "../support/require.h"
#include "other_file.h"

namespace {

using namespace rdmapool;

class OwnRegistrar : public Registrar {
  Result<Registration> register_region(std::span<std::byte> /*memory*/,
                                       Access /*access*/) override {
    return Registration{.keys = {LocalKey{7}, RemoteKey{8}}};
  }
  bool deregister_region(const Registration& /*registration*/) noexcept override { return true; }
};

struct OwnWaiter : Waiter {
  void on_ready(Result<Buffer> buffer) noexcept override {
    if (buffer) granted = std::move(*buffer);
  }
  Buffer granted;
};

class OwnResource : public std::pmr::memory_resource {
  void* do_allocate(size_t /*bytes*/, size_t /*alignment*/) override { throw std::bad_alloc(); }
  void do_deallocate(void* /*address*/, size_t /*bytes*/, size_t /*alignment*/) override {}
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

void use_metadata() {
  std::byte memory[64] = {};
  static ibv_pd pd;
  const auto region = MemoryRegion::create(ProtectionDomain::borrow(&pd), memory,
                                           Access::kLocalWrite, Metadata::of(5));
  REQUIRE(region);
  REQUIRE((*region)->metadata<int>() != nullptr && *(*region)->metadata<int>() == 5);
  REQUIRE((*region)->metadata<const int>() == (*region)->metadata<int>());
  REQUIRE((*region)->metadata<unsigned>() == nullptr);
  REQUIRE((*region)->metadata<Label>() == nullptr);
  REQUIRE(Metadata().get<int>() == nullptr);

  const Metadata theirs = make_label(6);
  REQUIRE(theirs.get<Label>() != nullptr && theirs.get<Label>()->number == 6);
  REQUIRE(theirs.get<int>() == nullptr);
  REQUIRE(find_label(Metadata::of(Label{})) != nullptr);
  REQUIRE(find_label(Metadata::of(5)) == nullptr);
}

void use_resources(Pool& pool) {
  MemoryResource resource(pool);
  REQUIRE(!resource.is_equal(OwnResource()));
  REQUIRE(!resource.is_equal(*std::pmr::new_delete_resource()));
  REQUIRE(resource.is_equal(MemoryResource(pool)));
  REQUIRE(!resource.is_equal(MemoryResource(pool, Partition{1})));
  void* const address = resource.allocate(100);
  REQUIRE(pool.keys(address));
  resource.deallocate(address, 100);
}

void wait_at_the_cap(Pool& pool, size_t cap_bytes) {
  auto all = pool.allocate(cap_bytes);
  REQUIRE(all);
  OwnWaiter waiter;
  pool.wait(waiter, 100);
  REQUIRE(!waiter.granted);
  all->reset();
  REQUIRE(waiter.granted && raw(waiter.granted.rkey()) == 8);
}

}  // namespace

int main() {
  PoolSettings settings;
  settings.max_size = settings.region_size;
  const auto pool = Pool::create(settings);
  REQUIRE(pool);
  REQUIRE((*pool)->attach(std::make_shared<OwnRegistrar>()));
  use_metadata();
  use_resources(**pool);
  wait_at_the_cap(**pool, settings.max_size);
  return 0;
}
