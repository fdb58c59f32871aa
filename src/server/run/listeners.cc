#include "server/run/listeners.h"

#include <rdmapool/verbs.h>

#include <algorithm>

#include "io/socket.h"
#include "nfs/numbers.h"

namespace server::run {
namespace {

io::Error with_remedy(const io::Error& error, std::string_view port_key) {
  std::string remedy = fmt::format("change listen or {}", port_key);
  if (error.code() == EADDRINUSE) {
    remedy = fmt::format("stop the server that has it, or change {}", port_key);
  } else if (error.code() == EACCES) {
    remedy = fmt::format("run as root, or set {} above 1023", port_key);
  }
  return {error.code(), fmt::format("{}; {}", error.message(), remedy)};
}

std::string describe_absence(const io::Address& address) {
  return fmt::format("this machine does not have the address {}; add it, or correct the conf",
                     address.host_text());
}

io::Address loopback() { return *io::Address::parse("127.0.0.1"); }

bool has_loopback_itself(const std::vector<io::Address>& hosts) {
  return std::any_of(hosts.begin(), hosts.end(), [](const io::Address& host) {
    return host.host() == loopback().host() || (host.is_wildcard() && host.family() == AF_INET);
  });
}

bool reaches_loopback(const std::vector<io::Address>& hosts) {
  return has_loopback_itself(hosts) ||
         std::any_of(hosts.begin(), hosts.end(), std::mem_fn(&io::Address::is_loopback));
}

}  // namespace

std::vector<io::Address> addresses_of(const conf::Listen& listen) {
  if (!listen.everywhere) return listen.addresses;
  std::vector addresses{*io::Address::parse("0.0.0.0")};
  if (io::tcp_socket(AF_INET6)) addresses.push_back(*io::Address::parse("::"));
  return addresses;
}

std::optional<std::string> rdma_obstacle(const conf::Listen& listen, bool has_device) {
  constexpr std::string_view kNoDevice =
      "no RDMA device was found; load your card's driver, or add Soft-RoCE with `modprobe rdma_rxe "
      "&& rdma link add rxe0 type rxe netdev INTERFACE`";
  if (!listen.is_loopback_only()) {
    return has_device ? std::nullopt : std::optional<std::string>(kNoDevice);
  }
  if (!has_device) return fmt::format("{}, and set listen to that interface's address", kNoDevice);
  return "RDMA cannot listen on a loopback address; set listen to the address of an RDMA "
         "interface (`nfs-rdma-proxy doctor` lists them), or to *";
}

void warn_if_absent(const io::Address& address) {
  if (io::is_assigned(address)) return;
  io::log_unlimited(io::LogLevel::kWarning, describe_absence(address));
}

stats::Listener tcp_state(std::string_view service, const io::Address& address) {
  if (io::is_assigned(address)) return {"tcp", service, address};
  return {"tcp", service, address, false, describe_absence(address)};
}

Listeners::Listeners(rpc::Memory& memory, std::vector<rpc::Endpoint*> endpoints)
    : memory_(memory), endpoints_(std::move(endpoints)) {}

io::Result<void> Listeners::open(const conf::Config& config) {
  if (auto opened = open_rdma(config); !opened) return opened;
  ports_ = {config.server.tcp_port, config.server.mount_port, config.server.nlm_port};
  const std::vector<io::Address> hosts = addresses_of(config.server.listen);
  for (const io::Address& host : hosts) {
    if (auto opened = open_tcp(host); !opened) return opened;
    warn_if_absent(host);
  }

  // A proxy needs a connection for each datagram that it forwards, so by itself it only refuses
  // locks. Beside exports it forwards MOUNT, since the portmapper offers that at every address.
  udp_programs_ = {nfs::kLockProgram};
  if (!config.is_only_proxy()) {
    udp_programs_.insert(udp_programs_.end(), {nfs::kMountProgram, nfs::kQuotaProgram});
    if (auto opened = open_udp("mount", hosts, ports_.mount, ports_.mount_udp); !opened) {
      return opened;
    }
  }
  if (auto opened = open_udp("nlm", hosts, ports_.nlm, ports_.nlm_udp); !opened) return opened;

  // Tools such as showmount ask on loopback. Another server may have it, and so may an upstream.
  if (!reaches_loopback(hosts) && !config.is_only_proxy()) {
    if (const auto opened = open_tcp(loopback()); !opened) {
      io::log(io::LogLevel::kDebug, "not on loopback: {}", opened.error().message());
    }
  }
  lacks_loopback_udp_ = !config.is_only_proxy() && !has_loopback_itself(hosts);
  open_loopback();
  return {};
}

void Listeners::open_loopback() {
  if (!lacks_loopback_udp_) return;
  lacks_loopback_udp_ = !add_udp("nlm", loopback(), ports_.nlm_udp) ||
                        !add_udp("mount", loopback(), ports_.mount_udp);
}

// Clients ask the portmapper for these, so any port will do if the TCP listener's is taken.
io::Result<void> Listeners::open_udp(std::string_view service,
                                     const std::vector<io::Address>& hosts, uint16_t wanted_port,
                                     uint16_t& port) {
  const size_t before = udp_.size();
  port = wanted_port;
  for (const io::Address& host : hosts) {
    auto added = add_udp(service, host, port);
    if (added) continue;
    if (wanted_port == 0) return with_remedy(added.error(), fmt::format("{}_port", service));
    io::log(io::LogLevel::kWarning, "{}; using another port, which a firewall may not let in",
            added.error().message());
    udp_.resize(before);
    return open_udp(service, hosts, 0, port);
  }
  return {};
}

io::Result<void> Listeners::add_udp(std::string_view service, const io::Address& host,
                                    uint16_t& port) {
  const io::Address address = host.with_port(port);
  const auto has_it = [&](const Udp& open) { return open.listener->address() == address; };
  if (std::any_of(udp_.begin(), udp_.end(), has_it)) return {};
  auto listener = rpc::udp::Listener::open(address, udp_programs_, endpoints_);
  if (!listener) return listener.error();
  port = (*listener)->address().port();
  udp_.push_back({service, std::move(*listener)});
  return {};
}

// Every port serves every program, so services may share one.
io::Result<void> Listeners::open_tcp(const io::Address& host) {
  struct Service {
    std::string_view name;
    std::string_view key;
    uint16_t& port;
  };
  for (const Service& service :
       {Service{"nfs", "tcp_port", ports_.nfs}, Service{"mount", "mount_port", ports_.mount},
        Service{"nlm", "nlm_port", ports_.nlm}}) {
    const io::Address address = host.with_port(service.port);
    const auto has_it = [&](const Tcp& open) { return open.listener->address() == address; };
    if (std::any_of(tcp_.begin(), tcp_.end(), has_it)) continue;
    auto listener = rpc::tcp::Listener::open(address, endpoints_);
    if (!listener) return with_remedy(listener.error(), service.key);
    service.port = (*listener)->address().port();
    tcp_.push_back({service.name, std::move(*listener)});
  }
  return {};
}

io::Result<void> Listeners::open_rdma(const conf::Config& config) {
  const conf::ServerSettings& settings = config.server;
  if (settings.rdma == conf::RdmaMode::kOff) return {};
  const bool required = settings.rdma == conf::RdmaMode::kRequired;
  const auto obstacle = rdma_obstacle(settings.listen, !rdmapool::Device::names().empty());
  if (obstacle && required) return io::Error(ENODEV, *obstacle);
  if (obstacle) io::log(io::LogLevel::kWarning, "serving TCP only: {}", *obstacle);
  if (!config.wants_rdma()) return {};

  rdma_ = std::make_unique<rpc::rdma::Server>(memory_, config.rdma, endpoints_);
  for (const io::Address& host : addresses_of(settings.listen)) {
    if (host.is_loopback()) continue;
    auto listening = rdma_->listen(host.with_port(settings.rdma_port));
    if (listening || obstacle) continue;
    const bool is_extra = settings.listen.everywhere && host.family() == AF_INET6;
    if (required && !is_extra) return listening;
    io::log(io::LogLevel::kWarning, "{}{}", listening.error().message(),
            listening.error().code() == EAFNOSUPPORT ? "" : " (trying again meanwhile)");
  }
  return register_preallocated();
}

io::Result<void> Listeners::register_preallocated() {
  return rdma_ ? rdma_->register_preallocated() : io::Result<void>();
}

void Listeners::stop() {
  tcp_.clear();
  udp_.clear();
  lacks_loopback_udp_ = false;
  if (rdma_) rdma_->stop_listening();
}

std::vector<stats::Listener> Listeners::states() const {
  std::vector<stats::Listener> states;
  if (rdma_) {
    for (const rpc::rdma::ListenerState& state : rdma_->listeners()) {
      states.push_back({"rdma", "nfs", state.address, state.listening, state.problem});
    }
  }
  for (const Tcp& open : tcp_) states.push_back(tcp_state(open.service, open.listener->address()));
  for (const Udp& open : udp_) {
    states.push_back(tcp_state(open.service, open.listener->address()));
    states.back().transport = "udp";
  }
  return states;
}

}  // namespace server::run
