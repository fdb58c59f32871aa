// The most memory that the whole process takes, as a sum of what limits each part of it.
#pragma once

#include <string_view>
#include <vector>

#include "server/conf/config.h"

namespace server::conf {

struct MemoryTerm {
  std::string_view key;    // In JSON.
  std::string_view label;  // For people.
  size_t bytes = 0;
};

struct ProcessMemory {
  std::vector<MemoryTerm> terms;  // Always the same ones; a part that is not in use has 0.
  size_t total_bytes = 0;

  // `config` has been through resolve_auto(). The counts are the most that can be open at once.
  static ProcessMemory of(const Config& config, size_t descriptor_limit, size_t tcp_connections,
                          size_t rdma_connections, size_t spare_completion_bytes);
};

}  // namespace server::conf
