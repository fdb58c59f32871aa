// Finds what would keep this machine from serving a configuration. It changes nothing.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/loop.h"
#include "rpc/rdma/addresses.h"
#include "server/conf/sizing.h"
#include "server/doctor/kerberos.h"

namespace server::doctor {

struct RdmaPort {
  std::string device;
  unsigned number = 1;
  bool active = false;
  bool is_infiniband = false;
  bool is_iwarp = false;
};

using rpc::rdma::LocalAddress;

struct BusyPort {
  std::string_view key;
  uint16_t port = 0;
  int error = 0;
};

enum class UpstreamAccess : uint8_t { kNotRefused, kNoExport, kWrongPort, kNoExportOrWrongPort };

// Of one of an upstream's addresses.
struct UpstreamReport {
  std::string target;
  std::string problem;  // Empty if it answers in some version.
  bool has_version_3 = false;
  bool has_version_4 = false;
  std::string mount_problem;
  UpstreamAccess access = UpstreamAccess::kNotRefused;
  std::string upstream;               // Its name.
  bool lacks_source_address = false;  // Then it was not asked.
};

struct PathReport {
  std::string path;
  int error = 0;
  std::string unsuitable;  // Why its file system cannot be served, with the remedy.
};

// What was seen, apart from what it means, so that any machine can be tested on this one.
struct Facts {
  conf::Machine machine;
  bool is_root = true;
  std::string host_name;
  bool kernel_has_devices = false;  // Whether or not this process can open them.
  bool has_connection_manager = false;
  std::vector<RdmaPort> rdma_ports;
  bool has_port_mapper = false;  // iwpmd runs.
  std::vector<io::Address> refused_ipv6;
  std::vector<LocalAddress> addresses;
  bool has_free_huge_pages = false;
  bool has_transparent_huge_pages = false;
  std::string io_uring_problem;
  bool server_is_running = false;  // With this configuration, so that its ports are rightly busy.
  bool kernel_server_is_running = false;
  std::vector<BusyPort> busy_ports;
  bool can_publish = true;
  std::vector<std::string> lock_problems;
  std::vector<PathReport> exports;
  int state_dir_error = 0;
  std::optional<KerberosFacts> kerberos;  // Only if a rule takes it.
  std::string proxy_problem;
  std::vector<UpstreamReport> upstreams;
};

enum class Verdict : uint8_t { kOk, kWarning, kFailure };

struct Finding {
  Verdict verdict;
  std::string_view topic;
  std::string text;
  std::string fix;
};

// Blocks for a few seconds at most for each server that it asks. The thread must have no loop.
io::Result<Facts> examine(const conf::Config& config);
void examine_rdma(const conf::Config& config, Facts& facts);
void examine_upstreams(io::Loop& loop, const conf::Config& config, Facts& facts);

// For these, `config` has been through resolve_auto().
std::vector<Finding> diagnose(const conf::Config& config, const Facts& facts);
void diagnose_fabric(const conf::Config& config, const Facts& facts,
                     std::vector<Finding>& findings);
void diagnose_kerberos(const conf::Config& config, const Facts& facts,
                       std::vector<Finding>& findings);
void diagnose_upstreams(const conf::Config& config, const Facts& facts,
                        std::vector<Finding>& findings);
std::string mount_instructions(const conf::Config& config, const Facts& facts);

std::string text_of(const std::vector<Finding>& findings);

// The addresses at which the server would take RDMA connections.
std::vector<LocalAddress> rdma_addresses(const conf::Config& config, const Facts& facts);
std::string shell_word(std::string_view text);

}  // namespace server::doctor
