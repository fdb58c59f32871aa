// Who made the load in one interval, as `top` shows it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "nfs/local/file_place.h"
#include "rpc/dispatch/load/load_meter.h"

namespace server::stats {

enum class Order : uint8_t { kLoad, kCalls, kBytes, kErrors, kTime };
inline constexpr std::array<std::string_view, 5> kOrderNames{"load", "calls", "bytes", "errors",
                                                             "time"};

// None if it is not among kOrderNames.
std::optional<Order> order_named(std::string_view name);
// How much of `load` counts in that order.
uint64_t amount_of(const rpc::Load& load, Order order);

struct SampleRequest {
  static constexpr uint32_t kLongestMilliseconds = 15'000;  // Within the control socket's patience.
  static constexpr uint32_t kMostRows = 1000;

  // None if it is malformed or out of range.
  static std::optional<SampleRequest> parse(std::string_view text);
  std::string text() const;

  uint32_t milliseconds = 1000;
  uint32_t rows = 20;  // Of each list.
  Order order = Order::kLoad;
};

// What a row or a call is about. Its names are as io::printable() makes them.
struct Subject {
  std::string name;
  // In a row, these are of the client and user with the largest part of it.
  std::string client;
  std::optional<uint32_t> uid;
  std::string user;  // The uid's name, which `top` looks up and the server does not.
  std::optional<std::string> export_name;
  std::optional<std::string> upstream;
  std::string handle;  // In hexadecimal.
  nfs::local::FilePlace place;
};

struct SampleRow {
  Subject subject;
  rpc::Load load;
  bool is_rest = false;  // The sum of all that has no row of its own.
};

struct SlowCall {
  Subject subject;  // Named after its file.
  std::string operation;
  double seconds = 0;
};

struct Sample {
  struct Pool {
    uint64_t in_use_bytes = 0;
    uint64_t registered_bytes = 0;
    uint64_t max_size_bytes = 0;
    uint64_t waits = 0;
  };
  struct Cache {
    uint64_t used_bytes = 0;
    uint64_t size_bytes = 0;
    uint64_t hits = 0;
    uint64_t misses = 0;
    uint64_t saved_bytes = 0;
  };

  double seconds = 0;
  double uptime_seconds = 0;
  uint64_t connections = 0;
  rpc::Load total;
  // Each of these four adds up to `total`.
  std::vector<SampleRow> clients;
  std::vector<SampleRow> exports;  // And upstreams.
  std::vector<SampleRow> users;
  std::vector<SampleRow> files;
  uint64_t calls_in_flight = 0;
  std::vector<SlowCall> slowest_calls;
  std::vector<std::string> stuck_exports;
  Pool pool;
  Cache cache;
};

// What one worker saw.
struct WorkerSample {
  rpc::LoadWindow window;
  std::vector<rpc::RunningCall> oldest_calls;
  size_t running_calls = 0;
};

using FindPlace = std::function<nfs::local::FilePlace(std::string_view handle)>;

// Fills in the total, the four lists and the calls. Only files that are shown are looked for.
void summarize(Sample& sample, const std::vector<std::unique_ptr<WorkerSample>>& workers,
               const SampleRequest& request, const FindPlace& find_place);

// Sorts `rows`, keeps the first `most`, and adds a row for whatever that leaves of `total`.
void keep_busiest(std::vector<SampleRow>& rows, const rpc::Load& total, Order order, size_t most);

}  // namespace server::stats
