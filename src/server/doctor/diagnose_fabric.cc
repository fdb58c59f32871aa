// What differs between InfiniBand, RoCE and iWARP.
#include <algorithm>

#include "server/doctor/doctor.h"

namespace server::doctor {
namespace {

void diagnose_iwarp(const conf::ServerSettings& server, const Facts& facts,
                    std::vector<Finding>& findings) {
  constexpr std::string_view kTopic = "iWARP";
  const uint16_t port = server.rdma_port;
  if (port == server.tcp_port || port == server.mount_port || port == server.nlm_port ||
      (server.metrics && port == server.metrics->port())) {
    findings.push_back({Verdict::kFailure, kTopic,
                        fmt::format("it runs on TCP, so port {} cannot serve TCP as well", port),
                        "set rdma_port to a port of its own, such as 20049"});
  } else {
    findings.push_back({Verdict::kOk, kTopic,
                        fmt::format("it runs on TCP port {}, which firewalls must let in", port)});
  }
  if (!facts.has_port_mapper) return;
  findings.push_back(
      {Verdict::kWarning, kTopic,
       fmt::format("iwpmd runs, so a card listens on a port that it chooses in place "
                   "of {}, and clients must ask for that",
                   port),
       "run iwpmd on the clients too, and let in UDP 3935 and the ephemeral TCP "
       "ports; or here: sudo systemctl mask --now iwpmd"});
}

void diagnose_roce(const rpc::rdma::Settings& rdma, std::vector<Finding>& findings) {
  if (!rdma.tos) {
    return findings.push_back(
        {Verdict::kOk, "RoCE", "each connection has the traffic class that its client asks for"});
  }
  findings.push_back(
      {Verdict::kWarning, "RoCE", "tos has no effect, since the client sets the traffic class",
       fmt::format("on each client: sudo modprobe configfs && cd /sys/kernel/config/rdma_cm && "
                   "sudo mkdir -p DEVICE && echo {} | sudo tee DEVICE/ports/1/default_roce_tos",
                   *rdma.tos)});
}

}  // namespace

void diagnose_fabric(const conf::Config& config, const Facts& facts,
                     std::vector<Finding>& findings) {
  const std::vector<LocalAddress> addresses = rdma_addresses(config, facts);
  bool has_iwarp = false;
  bool has_roce = false;
  for (const RdmaPort& port : facts.rdma_ports) {
    const auto is_on_it = [&](const LocalAddress& one) { return one.rdma_device == port.device; };
    if (std::none_of(addresses.begin(), addresses.end(), is_on_it)) continue;
    has_iwarp |= port.is_iwarp;
    has_roce |= !port.is_iwarp && !port.is_infiniband;
  }
  if (has_iwarp) diagnose_iwarp(config.server, facts, findings);
  if (has_roce) diagnose_roce(config.rdma, findings);
  if (has_iwarp && config.rdma.ack_timeout) {
    findings.push_back(
        {Verdict::kWarning, "iWARP", "ack_timeout has no effect, since TCP resends"});
  }
  for (const io::Address& address : facts.refused_ipv6) {
    findings.push_back({Verdict::kWarning, "listen",
                        fmt::format("the device of {} does not take IPv6", address.host_text()),
                        "have RDMA clients mount one of its IPv4 addresses"});
  }
}

}  // namespace server::doctor
