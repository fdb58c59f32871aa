#include "server/run/placement.h"

#include "tests/server/confs.h"

namespace testing_server {
namespace {

using server::run::Placement;
using server::run::Topology;

Topology card_on_second_node() {
  return {.processors_of_node = {{0, 2}, {1, 3}}, .memory_nodes = {0, 1}, .card_nodes = {1U}};
}

TEST(Placement, FollowsTheCardWithAsManyWorkersAsItsNodeHasProcessors) {
  const Placement placement = Placement::choose(card_on_second_node(), config_of(""));
  EXPECT_EQ(placement.node, 1U);
  EXPECT_EQ(placement.processors, (std::set<unsigned>{1, 3}));
  EXPECT_TRUE(placement.prefers_memory);
  EXPECT_TRUE(placement.confines_worker(1));
  EXPECT_FALSE(placement.confines_worker(2));
}

TEST(Placement, KeepsAMemoryPolicyThatIncludesTheCardsNode) {
  Topology topology = card_on_second_node();
  topology.has_memory_policy = true;
  const Placement placement = Placement::choose(topology, config_of(""));
  EXPECT_TRUE(placement.confines_worker(0));
  EXPECT_FALSE(placement.prefers_memory);
}

TEST(Placement, ChangesNothingWithoutOneNodeThatItMayUse) {
  const std::function<void(Topology&, conf::Config&)> obstacles[] = {
      [](Topology& topology, conf::Config&) { topology = {}; },
      [](Topology& topology, conf::Config&) { topology.card_nodes = {std::nullopt}; },
      [](Topology& topology, conf::Config&) { topology.card_nodes.insert(0U); },
      [](Topology& topology, conf::Config&) { topology.card_nodes = {7U}; },
      [](Topology& topology, conf::Config&) { topology.processors_of_node[1].clear(); },
      [](Topology& topology, conf::Config&) { topology.memory_nodes = {0}; },
      [](Topology&, conf::Config& config) { config.pool.numa_node = 0; },
      [](Topology&, conf::Config& config) { config.rdma.numa_affinity = false; },
  };
  for (const auto& obstacle : obstacles) {
    Topology topology = card_on_second_node();
    conf::Config config = config_of("");
    obstacle(topology, config);
    const Placement placement = Placement::choose(topology, config);
    EXPECT_FALSE(placement.node || placement.prefers_memory || placement.confines_worker(0))
        << "obstacle " << &obstacle - obstacles;
  }
}

}  // namespace
}  // namespace testing_server
