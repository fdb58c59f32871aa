#include "rpc/dispatch/load/load_table.h"

namespace rpc {
namespace {

void add_row(LoadTotal& total, const LoadRow& row) {
  total.load += {.errors = row.errors.get(),
                 .received_bytes = row.received_bytes.get(),
                 .sent_bytes = row.sent_bytes.get(),
                 .total_nanoseconds = row.total_nanoseconds.get()};
  for (size_t bucket = 0; bucket < total.latency.size(); ++bucket) {
    const uint64_t calls = row.latency[bucket].get();
    total.latency[bucket] += calls;
    total.load.calls += calls;
  }
}

}  // namespace

void LoadTotal::add(const LoadTotal& more) {
  load += more.load;
  for (size_t bucket = 0; bucket < latency.size(); ++bucket)
    latency[bucket] += more.latency[bucket];
}

LoadRow& LoadTable::row(LoadKind kind, std::string_view name, const void* worker) {
  const std::lock_guard lock(mutex_);
  Rows& rows = kinds_.at(static_cast<size_t>(kind));
  if (name != kOther && name != kNone && !rows.by_name.contains(name)) {
    if (rows.names < max_names_) {
      ++rows.names;
    } else {
      name = kOther;
    }
  }
  auto& [kept_name, by_worker] = *rows.by_name.try_emplace(std::string(name)).first;
  return by_worker.try_emplace(worker, kind, kept_name).first->second;
}

std::vector<LoadTotal> LoadTable::totals(LoadKind kind) const {
  const std::lock_guard lock(mutex_);
  std::vector<LoadTotal> all;
  for (const auto& [name, by_worker] : kinds_.at(static_cast<size_t>(kind)).by_name) {
    LoadTotal total{name};
    for (const auto& [worker, row] : by_worker) add_row(total, row);
    if (total.load.calls > 0) all.push_back(std::move(total));
  }
  return all;
}

}  // namespace rpc
