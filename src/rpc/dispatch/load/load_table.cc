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

LoadTable::HeldRow LoadTable::client_row(std::string_view name, const void* worker) {
  const std::lock_guard lock(mutex_);
  const auto [named, row] = find_or_add(LoadKind::kClient, name, worker);
  ++named.holders;
  return {&row, Release{this, &named}};
}

void LoadTable::Release::operator()(LoadRow* /*row*/) const {
  const std::lock_guard lock(table->mutex_);
  --named->holders;
  named->last_release = ++table->releases_;
}

LoadRow& LoadTable::target_row(LoadKind kind, std::string_view name, const void* worker) {
  const std::lock_guard lock(mutex_);
  return find_or_add(kind, name, worker).second;
}

std::pair<LoadTable::Named&, LoadRow&> LoadTable::find_or_add(LoadKind kind, std::string_view name,
                                                              const void* worker) {
  Rows& rows = kinds_.at(static_cast<size_t>(kind));
  if (name != kOther && name != kNone && !rows.by_name.contains(name)) {
    if (rows.names < max_names_) {
      ++rows.names;
    } else if (kind != LoadKind::kClient || !forget_a_client()) {
      name = kOther;
    }
  }
  auto& [kept_name, named] = *rows.by_name.try_emplace(std::string(name)).first;
  return {named, named.by_worker.try_emplace(worker, kind, kept_name).first->second};
}

bool LoadTable::forget_a_client() {
  auto& clients = kinds_.at(static_cast<size_t>(LoadKind::kClient)).by_name;
  auto oldest = clients.end();
  for (auto at = clients.begin(); at != clients.end(); ++at) {
    if (at->second.holders > 0 || at->first == kOther) continue;
    if (oldest == clients.end() || at->second.last_release < oldest->second.last_release) {
      oldest = at;
    }
  }
  if (oldest == clients.end()) return false;
  for (const auto& [worker, row] : oldest->second.by_worker) add_row(gone_, row);
  clients.erase(oldest);
  return true;
}

std::vector<LoadTotal> LoadTable::totals(LoadKind kind) const {
  const std::lock_guard lock(mutex_);
  std::vector<LoadTotal> all;
  for (const auto& [name, named] : kinds_.at(static_cast<size_t>(kind)).by_name) {
    LoadTotal total{name};
    for (const auto& [worker, row] : named.by_worker) add_row(total, row);
    if (total.load.calls > 0) all.push_back(std::move(total));
  }
  if (kind == LoadKind::kClient && gone_.load.calls > 0) all.push_back(gone_);
  return all;
}

}  // namespace rpc
