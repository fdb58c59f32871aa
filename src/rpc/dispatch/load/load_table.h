// What each client, export and upstream has asked of the server since it started.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "rpc/dispatch/counters.h"

namespace rpc {

// Of calls that have ended. Bytes are those of whole RPC messages.
struct Load {
  Load& operator+=(const Load& more) {
    calls += more.calls;
    errors += more.errors;
    received_bytes += more.received_bytes;
    sent_bytes += more.sent_bytes;
    total_nanoseconds += more.total_nanoseconds;
    return *this;
  }
  bool operator==(const Load&) const = default;

  // Compares unlike loads: data counts as one more call for each 32 KiB.
  uint64_t weight() const { return (calls << 15) + received_bytes + sent_bytes; }

  uint64_t calls = 0;
  uint64_t errors = 0;
  uint64_t received_bytes = 0;
  uint64_t sent_bytes = 0;
  uint64_t total_nanoseconds = 0;
};

enum class LoadKind : uint8_t { kClient, kExport, kUpstream };

// One worker's part of a row. It writes the counters; any thread may read them.
struct LoadRow {
  LoadRow(LoadKind row_kind, std::string_view row_name) : kind(row_kind), name(row_name) {}

  void add(const Load& call, size_t latency_bucket) {
    if (call.errors != 0) errors.add();
    received_bytes.add(call.received_bytes);
    sent_bytes.add(call.sent_bytes);
    total_nanoseconds.add(call.total_nanoseconds);
    latency[latency_bucket].add();
  }

  const LoadKind kind;
  const std::string_view name;  // The table's.
  io::Counter errors;
  io::Counter received_bytes;
  io::Counter sent_bytes;
  io::Counter total_nanoseconds;
  std::array<io::Counter, ProcedureCounters::kBuckets> latency;  // Their sum is the calls.
};

// A row, over all workers.
struct LoadTotal {
  void add(const LoadTotal& more);

  std::string name;
  Load load;
  std::array<uint64_t, ProcedureCounters::kBuckets> latency{};
};

// Each kind has rows for `max_names` names. An export or an upstream keeps its row for good. A new
// client takes the place of the one that has had no connection for longest, whose counts move to
// kGone, so that no total falls. Names that find no place share the row kOther.
//
// Thread-safe.
class LoadTable {
  struct Named {
    std::map<const void*, LoadRow> by_worker;
    size_t holders = 0;
    uint64_t last_release = 0;
  };
  struct Release {
    void operator()(LoadRow* row) const;

    LoadTable* table;
    Named* named;
  };

 public:
  static constexpr size_t kMaxNames = 1000;
  static constexpr std::string_view kOther = "other";
  // Among the exports: calls that reached no export and no upstream.
  static constexpr std::string_view kNone = "none";
  // Among the clients. It grows when one is forgotten, which is not when the calls were made.
  static constexpr std::string_view kGone = "gone";

  // Keeps a client from being forgotten. The table must outlive it.
  using HeldRow = std::unique_ptr<LoadRow, Release>;

  explicit LoadTable(size_t max_names = kMaxNames) : max_names_(max_names) {}

  // These take a lock, so keep the result. `worker` is any address that stands for the writer.
  HeldRow client_row(std::string_view name, const void* worker);
  // Of an export or an upstream. It lasts as long as the table.
  LoadRow& target_row(LoadKind kind, std::string_view name, const void* worker);

  // Without the rows that have no calls.
  std::vector<LoadTotal> totals(LoadKind kind) const;

 private:
  struct Rows {
    std::map<std::string, Named, std::less<>> by_name;
    size_t names = 0;  // Apart from kOther and kNone.
  };

  // These two need the lock.
  std::pair<Named&, LoadRow&> find_or_add(LoadKind kind, std::string_view name, const void* worker);
  bool forget_a_client();

  const size_t max_names_;
  mutable std::mutex mutex_;
  std::array<Rows, 3> kinds_;
  LoadTotal gone_{std::string(kGone)};
  uint64_t releases_ = 0;
};

}  // namespace rpc
