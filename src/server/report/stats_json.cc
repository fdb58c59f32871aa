#include <unistd.h>

#include "server/report/json.h"
#include "server/report/report.h"
#include "server/stats/snapshot.h"

namespace server::report {
namespace {

Json json_of(const stats::Listener& listener) {
  return {{"transport", listener.transport},
          {"service", listener.service},
          {"address", listener.address.host_text()},
          {"port", listener.address.port()},
          {"state", listener.listening ? "listening" : "waiting"},
          {"problem", listener.problem}};
}

Json json_of(const rpc::ClientStats& client) {
  return {{"address", client.address.host_text()},
          {"connections", client.connections},
          {"calls", client.calls},
          {"held_bytes", client.held_bytes},
          {"waiting_calls", client.waiting_calls}};
}

Json json_of(const nfs::local::StuckExport& stuck) {
  return {{"name", stuck.name}, {"seconds", stuck.seconds}, {"calls", stuck.calls}};
}

Json json_of(const nfs::local::UnavailableExport& unavailable) {
  return {{"name", unavailable.name}, {"problem", unavailable.problem}};
}

Json json_of(const stats::Upstream& upstream) {
  Json json{{"name", upstream.name}, {"address", upstream.address}};
  for (const stats::Figure& figure : stats::figures_of(upstream)) json[figure.name] = figure.value;
  return json;
}

Json json_of(const rdmapool::RegionInfo& region) {
  return {{"size_bytes", region.size_bytes}, {"in_use_bytes", region.in_use_bytes}};
}

Json json_of(const stats::Procedure& procedure) {
  return {{"calls", procedure.calls},
          {"total_nanoseconds", procedure.total_nanoseconds},
          {"p50_microseconds", procedure.microseconds_at(0.5)},
          {"p99_microseconds", procedure.microseconds_at(0.99)}};
}

Json json_of(const rpc::LoadTotal& row) {
  Json json{{"name", row.name},
            {"errors", row.load.errors},
            {"received_bytes", row.load.received_bytes},
            {"sent_bytes", row.load.sent_bytes}};
  json.update(json_of(stats::timing_of(row)));
  return json;
}

template <class Item>
Json array_of(const std::vector<Item>& items) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(json_of(item));
  return array;
}

}  // namespace

std::string stats_json(const stats::Snapshot& snapshot) {
  Json json = Json::object();
  json["server"] = {{"version", PROJECT_VERSION},
                    {"pid", getpid()},
                    {"uptime_seconds", snapshot.uptime_seconds},
                    {"portmap", snapshot.portmap}};
  for (const stats::Figure& figure : stats::figures_of(snapshot)) {
    json[figure.group][figure.name] = figure.value;
  }
  json["pool"]["fragmentation"] = snapshot.pool.fragmentation;
  if (snapshot.exports) json["stuck_exports"] = array_of(snapshot.exports->stuck);
  if (snapshot.exports) json["unavailable_exports"] = array_of(snapshot.exports->unavailable);
  if (snapshot.upstream) json["upstreams"] = array_of(snapshot.upstreams);
  json["listeners"] = array_of(snapshot.listeners);
  json["clients"] = array_of(snapshot.memory.clients);
  json["load"] = {{"total", json_of(snapshot.load.total())},
                  {"exports", array_of(snapshot.load.exports)},
                  {"upstreams", array_of(snapshot.load.upstreams)},
                  {"clients", array_of(snapshot.load.clients)}};
  json["load"]["total"].erase("name");
  json["procedures"] = Json::object();
  for (const stats::Procedure& procedure : stats::procedures_of(snapshot)) {
    json["procedures"][procedure.program][procedure.name] = json_of(procedure);
  }
  if (snapshot.regions) json["regions"] = array_of(*snapshot.regions);
  json["advice"] = stats::advice_for(snapshot);
  return to_text(json);
}

}  // namespace server::report
