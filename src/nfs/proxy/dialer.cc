#include "nfs/proxy/dialer.h"

#include <netinet/tcp.h>

#include <algorithm>

#include "io/blocking_pool.h"
#include "io/log.h"
#include "nfs/proxy/protocol.h"
#include "nfs/proxy/reserved_ports.h"
#include "rpc/portmap/look_up.h"

namespace nfs::proxy {
namespace {

constexpr io::Duration kFirstRetryPause = std::chrono::milliseconds(20);
constexpr size_t kMaxReportedFailures = 16;
// Without this, TCP would go on sending to a host that has vanished for a quarter of an hour.
constexpr unsigned kUnacknowledgedLimitMilliseconds = 60'000;

}  // namespace

io::Task<std::optional<Dialed>> Dialer::dial() {
  io::Duration pause = kFirstRetryPause;
  while (!interrupter_.is_interrupted()) {
    const std::vector<io::Address> addresses = co_await resolve();
    for (const io::Address& nfs_address : addresses) {
      const auto address = co_await locate(nfs_address);
      io::Result<void> connected;
      if (address) connected = co_await connect(*address);
      if (!address || !connected) {
        const io::Error& failure = address ? connected.error() : address.error();
        const bool is_final = co_await has_no_mount_service(nfs_address, failure.code());
        if (is_final) {
          io::log(io::LogLevel::kWarning, "refused MOUNT to {}, as the upstream does: {}",
                  client_.host_text(), failure.message());
          co_return std::nullopt;
        }
        report(failure);
        continue;
      }
      if (protocol_ == Protocol::kNfs) upstream_.addresses.prefer(nfs_address);
      if (!reported_.empty()) {
        io::log(io::LogLevel::kInfo, "reached the upstream at {}", address->text());
      }
      Dialed dialed{std::move(socket_), *address};
      co_return std::move(dialed);
    }
    pause = std::min(pause, upstream_.settings.timeouts.longest_retry_pause);
    co_await cancelled_.wait(pause);
    pause *= 2;
  }
  co_return std::nullopt;
}

void Dialer::cancel() {
  interrupter_.interrupt();
  if (socket_) socket_->shut_down();
  cancelled_.notify();
}

io::Task<std::vector<io::Address>> Dialer::resolve() {
  std::vector<io::Address> addresses;
  for (const Target& target : upstream_.settings.addresses) {
    if (const auto numeric = io::Address::parse(target.host, target.port)) {
      addresses.push_back(*numeric);
      continue;
    }
    if (interrupter_.is_interrupted()) break;
    auto look_up_name = [&target] { return io::Address::resolve(target.host, target.port); };
    const auto found = co_await io::offload(look_up_name);
    if (found) {
      addresses.insert(addresses.end(), found->begin(), found->end());
    } else {
      report(found.error());
    }
  }
  co_return upstream_.addresses.in_turn(std::move(addresses));
}

io::Task<io::Result<io::Address>> Dialer::locate(io::Address nfs_address) {
  const Settings& settings = upstream_.settings;
  if (protocol_ == Protocol::kNfs) co_return nfs_address;
  if (settings.mount_port != 0) co_return nfs_address.with_port(settings.mount_port);

  const io::Address portmapper = nfs_address.with_port(settings.portmap_port);
  const rpc::ClientOptions options{.timeout = settings.timeouts.connect,
                                   .source = settings.source_address,
                                   .interrupter = &interrupter_};
  const auto port =
      co_await rpc::portmap::look_up(portmapper, kMountProgram, kMountVersion, options);
  if (port) co_return nfs_address.with_port(*port);
  co_return io::Error(port.error().code(),
                      fmt::format("cannot find its MOUNT port ({}); set mount_port in [{}], "
                                  "or mount with NFSv4",
                                  port.error().message(), settings.section));
}

io::Task<io::Result<void>> Dialer::connect(io::Address address) {
  const bool reserved = upstream_.settings.reserved_port;
  const ReservedPorts ports(client_.host());
  for (unsigned tried = 0; tried < ReservedPorts::kPerClient; ++tried) {
    const unsigned index = (first_port_index_ + tried) % ReservedPorts::kPerClient;
    const uint16_t port = reserved ? ports.at(index) : uint16_t{0};
    const auto connected = co_await connect_from(port, address);
    if (connected) co_return io::Result<void>();
    socket_.reset();
    const int code = connected.error().code;
    // A load balancer that still remembers this port's last connection drops the new one's packets.
    if (code == ETIMEDOUT) first_port_index_ = index + 1;
    if (code == ENXIO) {
      co_return io::Error(
          code, fmt::format("source_address is not an address of this machine that can reach {}",
                            address.text()));
    }
    if (!reserved || (code != EADDRINUSE && code != EADDRNOTAVAIL)) {
      co_return io::system_error("cannot connect to " + address.text(), code);
    }
  }
  co_return io::Error(EADDRINUSE,
                      fmt::format("no reserved port is free for another connection to {}; use "
                                  "fewer connections (nconnect), or set reserved_port = no",
                                  address.text()));
}

io::Task<io::SysResult<void>> Dialer::connect_from(uint16_t port, io::Address address) {
  if (interrupter_.is_interrupted()) co_return io::Errno{ECANCELED};
  auto fd = io::tcp_socket(address.family());
  if (!fd) co_return io::Errno{fd.error().code()};
  setsockopt(fd->get(), IPPROTO_TCP, TCP_USER_TIMEOUT, &kUnacknowledgedLimitMilliseconds,
             sizeof kUnacknowledgedLimitMilliseconds);
  const std::optional<io::Address>& source = upstream_.settings.source_address;
  if (source && source->family() != address.family()) co_return io::Errno{ENXIO};
  if (source || port != 0) {
    const auto bound =
        bind_source(fd->get(), source.value_or(any_address(address.family())).with_port(port));
    // From connect(), that code means that the port is taken.
    if (!bound)
      co_return io::Errno{bound.error().code == EADDRNOTAVAIL ? ENXIO : bound.error().code};
  }
  socket_ = std::make_unique<io::Socket>(std::move(*fd));
  const auto connected = co_await socket_->connect(address, upstream_.settings.timeouts.connect);
  co_return connected;
}

// A refusal alone could also be that of an upstream which is restarting.
io::Task<bool> Dialer::has_no_mount_service(io::Address nfs_address, int failure_code) {
  if (protocol_ != Protocol::kMount || (failure_code != ENOENT && failure_code != ECONNREFUSED)) {
    co_return false;
  }
  const auto connected = co_await connect_from(0, nfs_address);
  socket_.reset();
  co_return connected.ok();
}

void Dialer::report(const io::Error& failure) {
  if (interrupter_.is_interrupted()) return;
  counters_.connect_failures.add();
  if (reported_.size() == kMaxReportedFailures || !reported_.insert(failure.message()).second)
    return;
  io::log(io::LogLevel::kWarning, "calls from {} wait for the upstream: {}", client_.host_text(),
          failure.message());
}

}  // namespace nfs::proxy
