#include "server/conf/client_rules.h"
#include "server/conf/keys.h"
#include "server/conf/text.h"
#include "server/report/json.h"
#include "server/report/report.h"

namespace server::report {
namespace {

Json json_of(const conf::Section& section) {
  Json json = Json::object();
  if (!section.name.empty()) json["name"] = section.name;
  for (const conf::Setting& setting : section.settings) {
    std::visit([&](const auto& data) { json[setting.key] = data; }, setting.value.data);
  }
  if (!section.read_from.empty()) json["read_from"] = section.read_from;
  return json;
}

// A rule of the exports file is a comment, or reading this text would give it twice.
std::string section_text(const conf::Section& section) {
  const bool has_blank = section.name.find_first_of(" \t") != std::string::npos;
  const std::string name = has_blank ? '"' + section.name + '"' : section.name;
  std::vector<std::string> lines{
      fmt::format("[{}{}{}]", section.kind, name.empty() ? "" : " ", name)};
  for (const conf::Setting& setting : section.settings) {
    lines.push_back(fmt::format("{} = {}", setting.key, setting.value.text));
  }
  if (section.read_from.empty()) return conf::join(lines, "\n") + "\n\n";
  for (std::string& line : lines) line = io::printable(line);
  return fmt::format("# From {}\n#{}\n\n", io::printable(section.read_from),
                     conf::join(lines, "\n#"));
}

conf::Section section_for(const conf::RuleForClient& found) {
  return found.upstream ? conf::describe_rule(*found.upstream) : conf::describe_rule(*found.rule);
}

std::string size_text(size_t bytes) { return readable_size(static_cast<double>(bytes)); }

std::string budget_text(const conf::Config& config, const conf::Budget& budget) {
  std::string text =
      fmt::format("# Memory budget, for a pool of at most {}\n", size_text(config.pool.max_size));
  const auto line = [&text](std::string_view what, const std::string& figure) {
    text += fmt::format("#   {:<28}{}\n", what, figure);
  };
  line("for calls", size_text(budget.call_bytes));
  line("  per call in flight",
       fmt::format("up to {}: {} at once, {} from one client", size_text(budget.largest_call_bytes),
                   budget.largest_calls, budget.largest_calls_per_client));
  line("for RDMA connections", size_text(budget.queue_bytes));
  line("  per connection",
       fmt::format("{}, or {} once half is spent: {} connections",
                   size_text(budget.connection_bytes), size_text(budget.frugal_connection_bytes),
                   budget.connections));
  if (config.rdma.shared_receive_queue) {
    line("  on a shared receive queue",
         fmt::format("{}, beside {} for all: {} connections",
                     size_text(budget.shared_connection_bytes),
                     size_text(budget.shared_receive_bytes), budget.shared_connections));
  }
  if (budget.device_queue_bytes != 0) {
    line("  locked outside the pool",
         fmt::format("about {} each, on a card{}", size_text(budget.device_queue_bytes),
                     budget.lock_limit_caps_connections
                         ? "; the lock limit has room for no more connections"
                         : ""));
  }
  line("lock limit needed", budget.lock_limit_bytes == 0
                                ? "none, with rdma = off"
                                : fmt::format("{} (LimitMEMLOCK={}, or ulimit -l {})",
                                              size_text(budget.lock_limit_bytes),
                                              rdmapool::format_size(budget.lock_limit_bytes),
                                              budget.lock_limit_bytes >> 10));
  line("TCP connections",
       budget.tcp_connections < config.server.max_connections
           ? fmt::format("{}, within a limit of {} descriptors (LimitNOFILE=, or ulimit -n)",
                         budget.tcp_connections, budget.descriptor_limit)
           : fmt::format("{}", budget.tcp_connections));
  text +=
      fmt::format("# The whole process takes at most {}\n", size_text(budget.process.total_bytes));
  for (const conf::MemoryTerm& term : budget.process.terms) {
    if (term.bytes != 0) line(term.label, size_text(term.bytes));
  }
  return text;
}

}  // namespace

std::string readable_size(double bytes) {
  constexpr double kStep = 1024;
  if (bytes < kStep) return fmt::format("{:.0f} B", bytes);
  std::string_view units = "KMGTPE";
  for (bytes /= kStep; bytes >= kStep && units.size() > 1; bytes /= kStep) units.remove_prefix(1);
  return fmt::format("{:.1f} {}iB", bytes, units.front());
}

std::string settings_json(const conf::Config& config, const conf::Budget& budget) {
  Json json = Json::object();
  Json exports = Json::array();
  Json upstreams = Json::array();
  for (const conf::Section& section : conf::describe(config)) {
    if (section.name.empty()) json[section.kind] = json_of(section);
    if (section.kind == "export") exports.push_back(json_of(section));
    if (section.kind == "upstream") upstreams.push_back(json_of(section));
  }
  json["upstreams"] = std::move(upstreams);
  json["exports"] = std::move(exports);
  json["budget"] = {{"call_bytes", budget.call_bytes},
                    {"per_client_bytes", budget.per_client_bytes},
                    {"largest_call_bytes", budget.largest_call_bytes},
                    {"largest_calls", budget.largest_calls},
                    {"largest_calls_per_client", budget.largest_calls_per_client},
                    {"queue_bytes", budget.queue_bytes},
                    {"connection_bytes", budget.connection_bytes},
                    {"frugal_connection_bytes", budget.frugal_connection_bytes},
                    {"connections", budget.connections},
                    {"shared_receive_bytes", budget.shared_receive_bytes},
                    {"shared_connection_bytes", budget.shared_connection_bytes},
                    {"shared_connections", budget.shared_connections},
                    {"device_queue_bytes", budget.device_queue_bytes},
                    {"lock_limit_bytes", budget.lock_limit_bytes},
                    {"tcp_connections", budget.tcp_connections},
                    {"process_bytes", budget.process.total_bytes}};
  for (const conf::MemoryTerm& term : budget.process.terms) {
    json["budget"]["process"][std::string(term.key)] = term.bytes;
  }
  return to_text(json);
}

std::string settings_text(const conf::Config& config, const conf::Budget& budget) {
  std::string text;
  for (const conf::Section& section : conf::describe(config)) text += section_text(section);
  return text + budget_text(config, budget);
}

std::string client_json(const conf::ClientRules& client) {
  Json exports = Json::array();
  for (const conf::RuleForClient& one : client.exports) {
    Json json{{"name", one.name}, {"access", one.access}, {"reason", one.reason}};
    if (one.rule) {
      json["origin"] = one.rule->origin;
      json["rule"] = json_of(section_for(one));
    }
    exports.push_back(std::move(json));
  }
  return to_text({{"client", client.address.host_text()},
                  {"names", client.names},
                  {"exports", std::move(exports)}});
}

std::string client_text(const conf::ClientRules& client) {
  std::string text = "Client " + client.address.host_text();
  if (!client.about_names.empty()) text += ": " + io::printable(client.about_names);
  text += '\n';
  for (const conf::RuleForClient& one : client.exports) {
    text += fmt::format("\n{}: {}\n  {}\n", io::printable(one.name), one.access,
                        io::printable(one.reason));
    if (!one.rule || one.rule->refuse) continue;
    std::vector<std::string> settings;
    for (const conf::Setting& setting : section_for(one).settings) {
      if (setting.key == "clients" || setting.key == "refuse") continue;
      settings.push_back(fmt::format("{} = {}", setting.key, setting.value.text));
    }
    text += fmt::format("  {}\n", io::printable(conf::join(settings)));
  }
  return text;
}

}  // namespace server::report
