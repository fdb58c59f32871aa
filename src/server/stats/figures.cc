#include <cmath>
#include <map>
#include <numeric>

#include "server/stats/snapshot.h"

namespace server::stats {
namespace {

class Group {
 public:
  Group(std::vector<Figure>& figures, std::string_view name) : figures_(figures), name_(name) {}

  void gauge(std::string_view name, uint64_t value, std::string_view help) {
    figures_.push_back({name_, name, Figure::Kind::kGauge, value, help});
  }
  void counter(std::string_view name, uint64_t value, std::string_view help) {
    figures_.push_back({name_, name, Figure::Kind::kCounter, value, help});
  }

 private:
  std::vector<Figure>& figures_;
  std::string_view name_;
};

void add_server(Group group, const Snapshot& snapshot) {
  group.gauge("workers", snapshot.endpoints.size(), "Worker threads");
  group.counter("reloads", snapshot.reloads, "Reloads that were applied");
  group.counter("failed_reloads", snapshot.failed_reloads, "Reloads that changed nothing");
  group.gauge("unregistered_programs", snapshot.unregistered_programs,
              "Programs that clients cannot find through the portmapper");
}

void add_pool(Group group, const rdmapool::PoolStats& pool,
              const rdmapool::PoolSettings& settings) {
  group.gauge("registered_bytes", pool.registered_bytes, "All regions");
  group.gauge("peak_registered_bytes", pool.peak_registered_bytes, "The high-water mark");
  group.gauge("in_use_bytes", pool.in_use_bytes, "Live buffers");
  group.gauge("cached_bytes", pool.cached_bytes, "Free buffers that threads keep");
  group.gauge("free_bytes", pool.free_bytes, "Gaps in partly used regions");
  group.gauge("unused_bytes", pool.unused_bytes, "Whole idle regions");
  group.gauge("locked_bytes", pool.locked_bytes, "Charged to the lock limit");
  group.gauge("hugetlb_bytes", pool.hugetlb_bytes, "Regions on hugetlb pages");
  group.gauge("largest_free_bytes", pool.largest_free_bytes, "The largest gap or idle region");
  group.gauge("max_size_bytes", settings.max_size, "The max_size setting");
  group.gauge("max_unused_bytes", settings.max_unused, "The max_unused setting");
  group.gauge("region_size_bytes", settings.region_size, "The region_size setting");
  group.gauge("regions", pool.regions, "Regions");
  group.gauge("live_buffers", pool.live_buffers, "Buffers in use");
  group.gauge("devices", pool.devices, "Devices that the regions are registered with");
  group.gauge("waiting", pool.waiting, "Requests in the pool's queue");
  group.counter("registrations", pool.registrations, "Regions added");
  group.counter("deregistrations", pool.deregistrations, "Regions released");
  group.counter("refused_registrations", pool.refused_registrations, "Regions that were refused");
  group.counter("failed_allocations", pool.failed_allocations, "Tries that found no room");
  group.counter("waits", pool.waits, "Requests that queued for a full pool");
  group.counter("cache_drains", pool.cache_drains, "Thread caches emptied");
}

void add_memory(Group group, const Snapshot& snapshot) {
  const rpc::MemoryStats& memory = snapshot.memory;
  const auto budget = rpc::MemoryBudget::of(snapshot.pool_settings);
  group.counter("waits", memory.waits, "Calls that waited for the pool or their client's share");
  group.gauge("leased_bytes", memory.leased_bytes, "Held by calls");
  group.gauge("peak_leased_bytes", memory.peak_leased_bytes, "The most that calls have held");
  group.gauge("call_budget_bytes", budget.call_bytes, "The most that calls may hold");
  group.gauge("queue_bytes", memory.queue_bytes, "Held by RDMA connections");
  group.gauge("queue_budget_bytes", budget.queue_bytes, "The most that connections may hold");
  group.gauge("clients", memory.clients.size(), "Client addresses");
}

template <class Select>
uint64_t total_of(const Snapshot& snapshot, Select select) {
  uint64_t total = 0;
  for (rpc::Endpoint* endpoint : snapshot.endpoints) {
    total += std::invoke(select, endpoint->counters()).get();
  }
  return total;
}

void add_transport(Group group, const Snapshot& snapshot,
                   rpc::TransportCounters rpc::Counters::* transport) {
  using Of = rpc::TransportCounters;
  const auto total = [&](io::Counter Of::* counter) {
    return total_of(snapshot, [&](rpc::Counters& all) -> auto& { return all.*transport.*counter; });
  };
  group.gauge("connections", total(&Of::connections), "Open connections");
  group.counter("accepted", total(&Of::accepted), "Connections accepted");
  group.counter("refused", total(&Of::refused), "Connections refused");
  group.counter("calls", total(&Of::calls), "Calls received");
  group.counter("received_bytes", total(&Of::received_bytes), "Bytes received");
  group.counter("sent_bytes", total(&Of::sent_bytes), "Bytes sent");
  group.counter("protocol_errors", total(&Of::protocol_errors), "Malformed messages");
  group.counter("stalls", total(&Of::stalls), "Connections closed for making no progress");
  group.counter("copied_payload_bytes", total(&Of::copied_payload_bytes),
                "Payload copied in user space");
}

void add_datagrams(Group group, const Snapshot& snapshot) {
  using Of = rpc::TransportCounters;
  const auto total = [&](io::Counter Of::* counter) {
    return total_of(snapshot, [&](rpc::Counters& all) -> auto& { return all.udp.*counter; });
  };
  group.counter("calls", total(&Of::calls), "Calls received");
  group.counter("refused", total(&Of::refused), "Calls that a worker had no room for");
  group.counter("received_bytes", total(&Of::received_bytes), "Bytes received");
  group.counter("sent_bytes", total(&Of::sent_bytes), "Bytes sent");
}

void add_chunks(Group group, const Snapshot& snapshot) {
  using Of = rpc::Counters;
  group.counter("read_chunks", total_of(snapshot, &Of::read_chunks), "Read chunks fetched");
  group.counter("write_chunks", total_of(snapshot, &Of::write_chunks), "Write chunks filled");
  group.counter("reply_chunks", total_of(snapshot, &Of::reply_chunks), "Reply chunks filled");
}

void add_exports(Group group, const nfs::local::ExportStats& exports) {
  group.gauge("served", exports.served, "Exports");
  group.gauge("stuck", exports.stuck.size(), "Exports whose file system does not answer");
  group.gauge("unavailable", exports.unavailable.size(), "Exports that wait for their directory");
  group.gauge("running_calls", exports.running_calls, "Calls that wait for a file system");
  group.gauge("running_bytes", exports.running_bytes, "Pool memory that those hold");
  group.gauge("waiting_calls", exports.waiting_calls, "Calls that wait for their turn");
  group.counter("deferred_calls", exports.deferred_calls,
                "Calls to a stuck export that were told to try again");
}

void add_locks(Group group, const nfs::v3::nlm::Stats& locks) {
  group.gauge("offered", locks.offered ? 1 : 0,
              "1 unless NFSv3 clients are refused locks, or cannot find them");
  group.gauge("in_grace", locks.in_grace ? 1 : 0, "1 during the grace period");
  group.gauge("clients", locks.clients, "Clients with locks or waiters");
  group.gauge("files", locks.files, "Files with locks");
  group.gauge("locks", locks.locks, "Locks held");
  group.gauge("waiters", locks.waiters, "Blocked requests");
  group.gauge("shares", locks.shares, "Files that Windows clients have open");
  group.counter("granted", locks.granted, "Locks granted");
  group.counter("denied", locks.denied, "Requests that met a conflict");
  group.counter("refused", locks.refused, "Requests past a limit, or while locks are not offered");
  group.counter("reclaimed", locks.reclaimed, "Locks reclaimed after a restart");
  group.counter("client_reboots", locks.client_reboots, "Client reboots noticed");
  group.counter("failed_callbacks", locks.failed_callbacks, "Callbacks that reached nobody");
}

void add_nfs4(Group group, const nfs::v4::Stats& nfs4) {
  group.gauge("clients", nfs4.clients, "NFSv4 clients");
  group.gauge("state_bytes", nfs4.state_bytes, "Charged for their sessions and state");
  group.gauge("opens", nfs4.opens, "Files that they have open");
  group.gauge("delegations", nfs4.delegations, "Delegations that they hold");
  group.counter("delegations_granted", nfs4.delegations_granted, "Delegations granted");
  group.counter("delegations_recalled", nfs4.delegations_recalled, "Delegations asked back");
  group.counter("delegations_revoked", nfs4.delegations_revoked, "Of those, not returned in time");
  group.counter("evicted_clients", nfs4.evicted_clients, "Expired clients that lost their state");
}

void add_kerberos(Group group, const rpc::gss::Stats& kerberos) {
  const auto calls_with = [&](rpc::Security security) {
    return kerberos.calls.at(static_cast<size_t>(security));
  };
  group.gauge("contexts", kerberos.contexts, "Security contexts that have not expired");
  group.counter("created_contexts", kerberos.created_contexts, "Tickets that were accepted");
  group.counter("evicted_contexts", kerberos.evicted_contexts, "Contexts that made way for others");
  group.counter("refused_tickets", kerberos.refused_tickets, "Tickets that were refused");
  group.counter("stale_calls", kerberos.stale_calls, "Calls with an unknown or expired context");
  group.counter("bad_checksums", kerberos.bad_checksums, "Calls that were damaged or forged");
  group.counter("replays", kerberos.replays, "Calls with a used or too old sequence number");
  group.counter("krb5_calls", calls_with(rpc::Security::kKrb5), "Calls served under krb5");
  group.counter("krb5i_calls", calls_with(rpc::Security::kKrb5i), "Calls served under krb5i");
  group.counter("krb5p_calls", calls_with(rpc::Security::kKrb5p), "Calls served under krb5p");
}

void add_upstream(Group group, const nfs::proxy::Stats& upstream) {
  group.gauge("connections", upstream.connections, "Open connections");
  group.gauge("calls_in_flight", upstream.calls_in_flight, "Calls not yet answered");
  group.counter("connects", upstream.connects, "Connections made");
  group.counter("connect_failures", upstream.connect_failures, "Failed tries to connect");
  group.counter("connections_lost", upstream.connections_lost, "Connections lost");
  group.counter("forwarded_calls", upstream.forwarded_calls, "Calls forwarded");
  group.counter("replies", upstream.replies, "Replies received");
  group.counter("drained_replies", upstream.drained_replies, "Replies after their client left");
  group.counter("dropped_replies", upstream.dropped_replies, "Replies that could not be used");
  group.counter("refused_calls", upstream.refused_calls, "Calls that the proxy refused");
  group.counter("squashed_calls", upstream.squashed_calls, "Calls whose identity was mapped");
  group.counter("callbacks", upstream.callbacks, "Calls from the upstream to clients");
  group.counter("callback_replies", upstream.callback_replies, "Clients' replies to those");
  group.counter("pooled_reply_bytes", upstream.pooled_reply_bytes, "Read into pool buffers");
  group.counter("copied_reply_bytes", upstream.copied_reply_bytes, "Of those, by way of a copy");
  group.counter("refused_changes", upstream.refused_changes, "Changes that read_only refused");
  const nfs::proxy::CacheStats& cache = upstream.cache;
  group.gauge("cache_size_bytes", cache.size_bytes, "The cache_size setting");
  group.gauge("cache_used_bytes", cache.used_bytes, "Pool memory that the cache holds");
  group.counter("cache_hits", cache.hits, "READs whose data came from the cache");
  group.counter("cache_misses", cache.misses, "READs whose data came from the upstream");
  group.counter("cache_outdated_hits", cache.outdated_hits, "READs of a cached file that changed");
  group.counter("cache_trusted_answers", cache.trusted_answers, "Calls answered under cache_trust");
  group.counter("cache_saved_bytes", cache.saved_bytes, "Data that the upstream did not send");
  group.counter("cache_fetched_bytes", cache.fetched_bytes, "Data that it sent");
  group.counter("cache_refetched_bytes", cache.refetched_bytes, "Sent again after an eviction");
  group.counter("cache_unsettled_bytes", cache.unsettled_bytes,
                "Not kept, because the file had just changed");
  group.counter("cache_evictions", cache.evictions, "Blocks that were dropped for room");
  group.counter("cache_evictions_for_calls", cache.evictions_for_calls,
                "Of those, because the pool was full");
}

void add_calls(Procedure& total, const rpc::ProcedureCounters& counters) {
  total.calls += counters.calls.get();
  total.total_nanoseconds += counters.total_nanoseconds.get();
  for (size_t i = 0; i < total.latency.size(); ++i) total.latency[i] += counters.latency[i].get();
}

}  // namespace

uint64_t Procedure::microseconds_at(double fraction) const {
  const uint64_t counted = std::accumulate(latency.begin(), latency.end(), uint64_t{0});
  const auto wanted = static_cast<uint64_t>(std::ceil(fraction * static_cast<double>(counted)));
  uint64_t seen = 0;
  for (size_t bucket = 0; counted > 0 && bucket < latency.size(); ++bucket) {
    seen += latency[bucket];
    if (seen >= wanted) return uint64_t{1} << bucket;
  }
  return 0;
}

Loads Loads::of(const rpc::LoadTable& table) {
  return {table.totals(rpc::LoadKind::kExport), table.totals(rpc::LoadKind::kUpstream),
          table.totals(rpc::LoadKind::kClient)};
}

rpc::LoadTotal Loads::total() const {
  rpc::LoadTotal sum;
  for (const rpc::LoadTotal& client : clients) sum.add(client);
  return sum;
}

Procedure timing_of(const rpc::LoadTotal& row) {
  return {{}, {}, row.load.calls, row.load.total_nanoseconds, row.latency};
}

std::vector<Figure> figures_of(const Snapshot& snapshot) {
  std::vector<Figure> figures;
  add_server({figures, "server"}, snapshot);
  add_pool({figures, "pool"}, snapshot.pool, snapshot.pool_settings);
  add_memory({figures, "memory"}, snapshot);
  add_transport({figures, "tcp"}, snapshot, &rpc::Counters::tcp);
  add_transport({figures, "rdma"}, snapshot, &rpc::Counters::rdma);
  add_chunks({figures, "rdma"}, snapshot);
  add_datagrams({figures, "udp"}, snapshot);
  Group(figures, "rpc")
      .counter("replayed_replies", total_of(snapshot, &rpc::Counters::replayed_replies),
               "Resent calls answered from the reply cache");
  if (snapshot.exports) add_exports({figures, "exports"}, *snapshot.exports);
  if (snapshot.locks) add_locks({figures, "locks"}, *snapshot.locks);
  if (snapshot.nfs4) add_nfs4({figures, "nfs4"}, *snapshot.nfs4);
  if (snapshot.kerberos) add_kerberos({figures, "kerberos"}, *snapshot.kerberos);
  if (snapshot.upstream) add_upstream({figures, "upstream"}, *snapshot.upstream);
  return figures;
}

std::vector<Figure> figures_of(const Upstream& upstream) {
  std::vector<Figure> figures;
  Group group(figures, "upstreams");
  add_upstream(group, upstream.figures);
  group.gauge("held_bytes", upstream.held_bytes, "Pool memory that its calls hold");
  group.gauge("share_bytes", upstream.share_bytes, "The most that they may hold");
  return figures;
}

std::vector<Procedure> procedures_of(const Snapshot& snapshot) {
  std::vector<Procedure> procedures;
  if (snapshot.endpoints.empty()) return procedures;
  std::map<std::pair<std::string_view, std::string_view>, size_t> positions;
  const auto row_of = [&](std::string_view program, std::string_view name) -> Procedure& {
    const auto [at, is_new] = positions.try_emplace({program, name}, procedures.size());
    if (is_new) procedures.push_back({program, name});
    return procedures[at->second];
  };
  for (const rpc::Endpoint* endpoint : snapshot.endpoints) {
    for (const rpc::ProgramCounters* program : endpoint->program_counters()) {
      for (size_t number = 0; number < program->procedures.size(); ++number) {
        const std::string_view name = program->info.procedure_names[number];
        if (name.empty()) continue;
        add_calls(row_of(program->info.name, name), program->procedures[number]);
      }
    }
  }
  if (!snapshot.nfs4) return procedures;
  for (const nfs::v4::Stats::CountedOperation& operation : snapshot.nfs4->operations) {
    Procedure& row = row_of(nfs::kNfs4OperationsName, operation.name);
    for (const auto* counters : operation.by_worker) add_calls(row, *counters);
  }
  return procedures;
}

}  // namespace server::stats
