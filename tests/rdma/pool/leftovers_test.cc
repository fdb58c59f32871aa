// A region that has gone leaves nothing behind for the next one.
#include "rdma/pool/regions/address_map.h"
#include "rdma/pool/strategies/direct_heap.h"
#include "tests/rdma/support/checks.h"

namespace rdmapool::testing {
namespace {

class Leftovers : public ::testing::Test {
 protected:
  detail::Region region{must(detail::Mapping::create(kMiB, detail::kPageBytes, {}))};
};

TEST_F(Leftovers, ADirectRegionThatWasNeverCarvedIsForgotten) {
  detail::FragmentStore store;
  ASSERT_TRUE(store.reserve());
  detail::DirectHeap heap(store);
  heap.add(region);
  heap.remove(region);
  EXPECT_EQ(heap.carve({2 * kMiB, detail::kPageBytes}, detail::Search::kQuick), nullptr);
}

// A forked child adds its regions over its parent's, which were never removed.
TEST_F(Leftovers, ANewRegionInheritsNoMarks) {
  using detail::AddressMap;
  detail::Block block{&region.mapping.memory().back() + 1 - detail::kGranuleBytes, {&region, 1}};
  ASSERT_TRUE(AddressMap::add(region));
  AddressMap::hold_by_address(block);
  ASSERT_TRUE(AddressMap::add(region));
  const auto any = [](const detail::Region& /*region*/) { return true; };
  EXPECT_FALSE(AddressMap::let_go(block.data, any, block));
  AddressMap::remove(region);
}

}  // namespace
}  // namespace rdmapool::testing
