#include <rdmapool/verbs.h>

#include <array>

#include "tests/rdma/verbs/stub_verbs.h"

namespace rdmapool::testing {
namespace {

class Region : public WithStubVerbs {
 protected:
  std::array<std::byte, 100> memory{};
  std::shared_ptr<ProtectionDomain> domain = ProtectionDomain::borrow(pd());
};

TEST_F(Region, IsSharedAndKeepsItsDomainAlive) {
  const Access access = Access::kLocalWrite | Access::kRemoteRead | Access::kRelaxedOrdering;
  auto region = must(MemoryRegion::create(domain, memory, access));
  EXPECT_EQ(last_access,
            IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_RELAXED_ORDERING);
  EXPECT_EQ(region->address(), memory.data());
  EXPECT_EQ(region->length(), memory.size());
  EXPECT_EQ(raw(region->lkey()), (*registered.begin())->lkey);
  EXPECT_EQ(raw(region->rkey()), (*registered.begin())->rkey);

  const std::weak_ptr<ProtectionDomain> watched = std::exchange(domain, nullptr);
  auto sharer = region;
  region.reset();
  EXPECT_EQ(registered.size(), 1);
  EXPECT_FALSE(watched.expired());
  sharer.reset();
  EXPECT_TRUE(registered.empty());
  EXPECT_TRUE(watched.expired());
}

TEST_F(Region, MetadataIsTypedAndOutlivesTheRegistration) {
  std::optional<size_t> registered_at_its_end;
  std::shared_ptr<int> owner(new int(7), [&](const int* value) {
    registered_at_its_end = registered.size();
    delete value;
  });
  auto region = must(MemoryRegion::create(domain, memory, {}, Metadata::of(std::move(owner))));
  EXPECT_EQ(**region->metadata<std::shared_ptr<int>>(), 7);
  EXPECT_EQ(region->metadata<int>(), nullptr);
  region.reset();
  EXPECT_EQ(registered_at_its_end, 0);
}

TEST_F(Region, InvalidAccessIsNamed) {
  const std::pair<Access, const char*> cases[] = {
      {Access::kRemoteWrite, "remote write needs local write"},
      {Access::kRemoteAtomic | Access::kRemoteRead, "remote atomic needs local write"},
      {Access::kHugetlb, "hugetlb applies only with on-demand"},
      {static_cast<Access>(1 << 12), "4096 is not an access flag"}};
  for (const auto& [access, words] : cases) {
    EXPECT_TRUE(fails_with(MemoryRegion::create(domain, memory, access), EINVAL, words));
  }
}

TEST_F(Region, BadArgumentsAreErrors) {
  EXPECT_TRUE(fails_with(MemoryRegion::create(domain, {}, {}), EINVAL, "0 bytes"));
  EXPECT_TRUE(fails_with(MemoryRegion::create(nullptr, memory, {}), EINVAL, "null"));
  EXPECT_TRUE(fails_with(ProtectionDomain::allocate(std::shared_ptr<Device>()), EINVAL, "null"));
  EXPECT_TRUE(fails_with(Device::open("no-such-device"), ENODEV));
}

TEST_F(Region, ARefusalSaysWhy) {
  refuse_with = ENOMEM;
  EXPECT_TRUE(fails_with(MemoryRegion::create(domain, memory, {}), ENOMEM, "max_size"));
  refuse_with = EOPNOTSUPP;
  EXPECT_TRUE(fails_with(MemoryRegion::create(domain, memory, Access::kMemoryWindowBind),
                         EOPNOTSUPP, "memory-window bind"));
}

}  // namespace
}  // namespace rdmapool::testing
