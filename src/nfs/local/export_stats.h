// How the exports' file systems keep up.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace nfs::local {

struct StuckExport {
  std::string name;
  double seconds = 0;
  size_t calls = 0;  // Running and waiting.
};

struct UnavailableExport {
  std::string name;
  std::string problem;
};

struct ExportStats {
  size_t served = 0;
  size_t running_calls = 0;  // These two include exports that a reload has removed.
  size_t running_bytes = 0;
  size_t waiting_calls = 0;
  uint64_t deferred_calls = 0;  // Given kTryLater, since their export was stuck.
  std::vector<StuckExport> stuck;
  std::vector<UnavailableExport> unavailable;  // These do not count as served.
};

}  // namespace nfs::local
