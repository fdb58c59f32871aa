#include "nfs/access/network_set.h"

#include <gtest/gtest.h>

#include <random>

namespace nfs::access {
namespace {

constexpr unsigned kVariedBits = 10;

io::Host host_numbered(unsigned number) {
  io::Host host{0x20, 0x01};
  host[14] = static_cast<uint8_t>(number >> 8);
  host[15] = static_cast<uint8_t>(number);
  return host;
}

TEST(NetworkSet, HoldsJustTheHostsOfItsNetworksHoweverTheyNest) {
  std::mt19937 random(1);
  for (int round = 0; round < 10; ++round) {
    NetworkSet set;
    std::vector<bool> expected(1U << kVariedBits);
    for (int added = 0; added < 30; ++added) {
      const auto base = static_cast<unsigned>(random() % expected.size());
      const auto free_bits = static_cast<unsigned>(random() % 7);
      set.push_back({host_numbered(base), 128 - free_bits});
      std::fill_n(expected.begin() + (base >> free_bits << free_bits), 1U << free_bits, true);
    }
    for (unsigned number = 0; number < expected.size(); ++number) {
      ASSERT_EQ(set.contains(host_numbered(number)), expected[number]) << round << " " << number;
    }
    EXPECT_FALSE(set.contains({}));
    set.push_back({.prefix_bits = 0});
    EXPECT_TRUE(set.contains({}) && set.contains({0xff}));
  }
}

}  // namespace
}  // namespace nfs::access
