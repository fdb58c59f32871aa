// A running server's figures at one moment.
#pragma once

#include <rdmapool/settings.h>
#include <rdmapool/stats.h>

#include <optional>
#include <string>
#include <vector>

#include "nfs/local/export_stats.h"
#include "nfs/proxy/proxy.h"
#include "nfs/v3/nlm/service.h"
#include "nfs/v4/service.h"
#include "rpc/dispatch/counters.h"
#include "rpc/dispatch/endpoint.h"
#include "rpc/gss/service.h"
#include "server/conf/config.h"

namespace server::stats {

struct Listener {
  std::string_view transport;  // tcp, udp or rdma
  std::string_view service;    // nfs, mount, nlm or metrics
  io::Address address;
  bool listening = true;
  std::string problem;
};

// Over all workers.
struct Procedure {
  std::string_view program;
  std::string_view name;
  uint64_t calls = 0;
  uint64_t total_nanoseconds = 0;
  std::array<uint64_t, rpc::ProcedureCounters::kBuckets> latency{};

  // A power of two that this fraction of the calls stayed under. 0 with no calls.
  uint64_t microseconds_at(double fraction) const;
};

struct Upstream {
  std::string name;  // Empty for a bare [upstream].
  std::string address;
  nfs::proxy::Stats figures;
  size_t held_bytes = 0;  // Of the pool, by its calls.
  size_t share_bytes = 0;
};

// Since the start. The exports and the upstreams together have all the calls, as do the clients.
struct Loads {
  static Loads of(const rpc::LoadTable& table);
  rpc::LoadTotal total() const;

  std::vector<rpc::LoadTotal> exports;
  std::vector<rpc::LoadTotal> upstreams;
  std::vector<rpc::LoadTotal> clients;
};

struct Snapshot {
  double uptime_seconds = 0;
  rdmapool::PoolSettings pool_settings;
  rdmapool::PoolStats pool;
  std::optional<std::vector<rdmapool::RegionInfo>> regions;
  rpc::MemoryStats memory;
  std::vector<rpc::Endpoint*> endpoints;  // Borrowed, for their counters.
  std::optional<nfs::local::ExportStats> exports;
  std::optional<nfs::v3::nlm::Stats> locks;
  std::optional<nfs::v4::Stats> nfs4;
  std::optional<rpc::gss::Stats> kerberos;
  std::optional<nfs::proxy::Stats> upstream;  // Of all together, with those that were removed.
  std::vector<Upstream> upstreams;
  Loads load;
  std::vector<Listener> listeners;
  std::string_view portmap = "off";
  uint64_t unregistered_programs = 0;
  std::vector<std::string> portmap_notices;  // Why, each with its remedy.
  uint64_t reloads = 0;
  uint64_t failed_reloads = 0;
};

// One number, as JSON and Prometheus both publish it.
struct Figure {
  enum class Kind : bool { kGauge, kCounter };

  std::string_view group;
  std::string_view name;
  Kind kind;
  uint64_t value;
  std::string_view help;
};

std::vector<Figure> figures_of(const Snapshot& snapshot);
// The same ones for every upstream, in the same order.
std::vector<Figure> figures_of(const Upstream& upstream);
std::vector<Procedure> procedures_of(const Snapshot& snapshot);
// Its times, in the form that a procedure has them.
Procedure timing_of(const rpc::LoadTotal& row);

// Which setting to change, where the figures show a poor one.
std::vector<std::string> advice_for(const Snapshot& snapshot);

// Prometheus's text format, version 0.0.4.
std::string prometheus_text(const Snapshot& snapshot,
                            conf::MetricsLabels labels = conf::MetricsLabels::kOff);

}  // namespace server::stats
