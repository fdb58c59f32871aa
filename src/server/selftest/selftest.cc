#include "server/selftest/selftest.h"

#include <rdmapool/verbs.h>

#include <algorithm>

#include "io/blocking_pool.h"
#include "rpc/rdma/addresses.h"
#include "server/conf/text.h"
#include "server/selftest/client.h"
#include "server/selftest/responder.h"

namespace server::selftest {
namespace {

constexpr io::Duration kLeastTimePerDevice = std::chrono::seconds(1);
constexpr auto kWaitForClient = std::chrono::minutes(30);

size_t locked_by_responder(const rpc::rdma::Settings& settings) {
  return responder_pool_bytes(settings) + (kConnections + 1) * settings.device_queue_bytes() +
         settings.spare_completion_bytes(SIZE_MAX);
}

// A user's lock limit is often far below the server's. A good card must not fail for that.
io::Result<rpc::rdma::Settings> fit_lock_limit(rpc::rdma::Settings settings, size_t other_bytes) {
  const size_t limit = rdmapool::memory_limits().lockable_bytes.value_or(SIZE_MAX);
  const rpc::rdma::Settings usual;
  if (locked_by_responder(settings) + other_bytes <= limit) return settings;
  settings.credits = std::min(settings.credits, usual.credits);
  settings.inline_bytes = std::min(settings.inline_bytes, usual.inline_bytes);
  const size_t needed = locked_by_responder(settings) + other_bytes;
  if (needed > limit) {
    return io::Error(ENOMEM,
                     fmt::format("nothing was tested: the lock limit is {}, and the test "
                                 "needs {}; raise ulimit -l, or use sudo",
                                 rdmapool::format_size(limit), rdmapool::format_size(needed)));
  }
  io::log(
      io::LogLevel::kWarning,
      "the lock limit is too low for the conf's credits and inline_size, so the test uses less");
  return settings;
}

// IPv4 first, since some devices take nothing else.
std::optional<io::Address> address_of(std::string_view device,
                                      const std::vector<rpc::rdma::LocalAddress>& addresses) {
  for (const int family : {AF_INET, AF_INET6}) {
    for (const rpc::rdma::LocalAddress& local : addresses) {
      if (local.rdma_device == device && local.address.family() == family &&
          !local.is_link_local() && local.is_up) {
        return local.address;
      }
    }
  }
  return std::nullopt;
}

io::Task<Outcome> test_at(io::Address address, const rpc::rdma::Settings& settings,
                          io::Duration duration) {
  const rpc::Admission only_itself = [](const io::Address& peer, const io::Address& local) {
    return peer.host() == local.host();
  };
  Outcome outcome;
  auto responder = Responder::create(settings, only_itself);
  const auto listening =
      responder ? (*responder)->listen_on_spare_port(address) : responder.error();
  if (listening) {
    const ClientSettings client{*listening, duration, settings.tos, locked_by_responder(settings)};
    auto run = [&client] { return run_client(client); };
    outcome = co_await io::offload(run);
    (*responder)->describe(outcome);
  } else {
    outcome.address = address.host_text();
    outcome.problem = listening.error().message();
  }
  if (responder) co_await (*responder)->stop();
  co_return outcome;
}

}  // namespace

bool all_passed(const std::vector<Outcome>& outcomes) {
  const auto passed = [](const Outcome& one) { return one.passed(); };
  const auto failed = [](const Outcome& one) { return one.tested && !one.passed(); };
  return std::any_of(outcomes.begin(), outcomes.end(), passed) &&
         std::none_of(outcomes.begin(), outcomes.end(), failed);
}

io::Result<std::vector<Outcome>> test_devices(const rpc::rdma::Settings& wanted,
                                              std::string_view device, io::Duration duration) {
  std::vector<std::string> devices = rdmapool::Device::names();
  if (devices.empty()) {
    return io::Error::fixed(ENODEV, "no RDMA device was found; `nfs-rdma-proxy doctor` says why");
  }
  if (!device.empty()) {
    if (std::count(devices.begin(), devices.end(), device) == 0) {
      return io::Error(ENODEV, fmt::format("there is no RDMA device {}; name one of: {}", device,
                                           conf::join(devices)));
    }
    devices = {std::string(device)};
  }
  const auto settings = fit_lock_limit(wanted, kLeastClientLockedBytes);
  if (!settings) return settings.error();
  io::BlockingPool blocking;
  auto loop = io::Loop::create(blocking, io::UseIoUring::kNo);
  if (!loop) return loop.error();

  const std::vector<rpc::rdma::LocalAddress> addresses = rpc::rdma::local_addresses();
  const auto has_address = [&](const auto& name) {
    return address_of(name, addresses).has_value();
  };
  const auto usable = std::max(std::count_if(devices.begin(), devices.end(), has_address), 1L);
  const io::Duration each = std::max(duration / usable, kLeastTimePerDevice);
  std::vector<Outcome> outcomes;
  for (const std::string& name : devices) {
    Outcome outcome{.tested = false,
                    .problem = "it has no address on an interface that is up; give it one"};
    if (const auto address = address_of(name, addresses)) {
      outcome = (*loop)->block_on(test_at(*address, *settings, each));
    }
    outcome.device = name;
    outcomes.push_back(std::move(outcome));
  }
  return outcomes;
}

io::Result<Outcome> serve_one_test(const rpc::rdma::Settings& wanted,
                                   const std::vector<io::Address>& addresses) {
  const auto settings = fit_lock_limit(wanted, 0);
  if (!settings) return settings.error();
  io::BlockingPool blocking;
  auto loop = io::Loop::create(blocking, io::UseIoUring::kNo);
  if (!loop) return loop.error();
  auto responder = Responder::create(*settings, {});
  if (!responder) return responder.error();

  std::vector<std::string> places;
  std::optional<io::Error> failure;
  for (const io::Address& address : addresses) {
    if (const auto listening = (*responder)->listen(address)) {
      places.push_back(listening->text());
    } else if (!failure) {
      failure = listening.error();
    }
  }
  if (places.empty()) return *failure;
  io::log(io::LogLevel::kInfo,
          "ready on {}; on the other machine, run: nfs-rdma-proxy selftest --connect ADDRESS",
          conf::join(places));
  (*loop)->block_on((*responder)->wait_for_end(kWaitForClient));
  Outcome outcome = (*responder)->outcome();
  (*responder)->describe(outcome);
  (*loop)->block_on((*responder)->stop());
  return outcome;
}

}  // namespace server::selftest
