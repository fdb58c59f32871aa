// Keeps workers and memory on the NUMA node of the cards that the server listens on.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "server/conf/config.h"

namespace server::run {

// The machine, as far as the administrator lets this process use it.
struct Topology {
  std::vector<std::set<unsigned>> processors_of_node;  // Those in the process's affinity.
  std::set<unsigned> memory_nodes;  // That its control group and its memory policy allow.
  bool has_memory_policy = false;
  std::set<std::optional<unsigned>> card_nodes;  // Empty for a card that does not say.

  // Empty on a machine with one node.
  static Topology of(const conf::Config& config);
};

// It only ever narrows what the administrator has given. The default one changes nothing.
struct Placement {
  std::optional<unsigned> node;
  std::set<unsigned> processors;
  bool prefers_memory = false;

  static Placement choose(const Topology& topology, const conf::Config& config);

  // For the calling thread and those that it starts. Other nodes serve when this one is full.
  void prefer_memory() const;
  // Workers beyond the node's processors stay free, since they would only take turns there.
  bool confines_worker(size_t number) const { return number < processors.size(); }
  // On that worker's thread.
  void move_worker(size_t number) const;
};

}  // namespace server::run
