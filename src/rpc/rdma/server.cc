#include "rpc/rdma/server.h"

#include <algorithm>
#include <list>

#include "io/log.h"
#include "rpc/rdma/addresses.h"
#include "rpc/rdma/connection.h"
#include "rpc/rdma/held_requests.h"
#include "rpc/rdma/hotplug.h"
#include "rpc/rdma/verbs_link.h"

namespace rpc::rdma {
namespace {

// A change is announced before it has settled, so the server looks again, ever more slowly.
constexpr io::Duration kFirstReviewDelay = std::chrono::milliseconds(100);
constexpr io::Duration kSettledReviewDelay = std::chrono::seconds(5);
constexpr io::Duration kSlowestReviewDelay = std::chrono::seconds(60);

}  // namespace

class Server::Internals {
 public:
  Internals(Memory& memory, const Settings& settings, std::vector<Endpoint*> endpoints)
      : memory_(memory),
        settings_(settings),
        endpoints_(std::move(endpoints)),
        listeners_(
            settings, [this](CmEvent request) { held_.take(std::move(request)); },
            [this] { review_soon(); }),
        review_timer_([this] { review(); }),
        hotplug_([this] { review_soon(); }) {}

  io::Result<void> listen(const io::Address& address) {
    auto bound = listeners_.add(address);
    if (bound) contexts_.refresh();
    return bound;
  }

  ListenerSet& listeners() { return listeners_; }

  void stop_listening() {
    held_.reject_all();
    listeners_.clear();
  }

  io::Result<void> register_preallocated() {
    rdmapool::Pool& pool = memory_.pool();
    if (pool.settings().preallocate == 0 || !listeners_.has_channel()) return {};
    for (const LocalAddress& local : local_addresses()) {
      const std::shared_ptr<Context> context = contexts_.named(local.rdma_device);
      if (!context || !listeners_.covers(local.address) || find(context->get())) continue;
      if (const auto device = device_for(context->get()); !device) return device.error();
      if (pool.stats().registered_bytes >= pool.settings().preallocate) continue;
      // The pool drops its idle regions if a device refuses them. This says why it did.
      if (const auto regrown = pool.reconfigure(pool.settings()); !regrown) {
        return io::Error(regrown.error().code(),
                         fmt::format("cannot register preallocate with {}, so lower it: {}",
                                     local.rdma_device, regrown.error().message()));
      }
    }
    return {};
  }

  std::vector<DeviceFeatures> features() const {
    std::vector<DeviceFeatures> all;
    for (const DeviceInUse& known : devices_) {
      ibv_context& context = *known.device->context();
      all.push_back({known.device->name(), provider_of(context), fabric_of(context),
                     shares_receives(settings_, known.device->traits())});
    }
    return all;
  }

 private:
  struct DeviceInUse {
    DeviceInUse(Internals& server, std::shared_ptr<Device> opened)
        : device(std::move(opened)),
          shared_queues(server.endpoints_.size()),
          watcher(device->context()->async_fd, io::Readiness::kReadable, [this, &server] {
            if (device->read_async_events()) return;
            failed = true;
            watcher.stop();
            server.review_soon();
          }) {
      for (auto& of_worker : shared_queues) of_worker = std::make_shared<SharedQueues>();
      watcher.start();
    }

    std::shared_ptr<Device> device;
    std::vector<std::shared_ptr<SharedQueues>> shared_queues;  // Each is for its worker only.
    io::FdWatcher watcher;
    bool failed = false;
  };

  void hand_over(CmEvent request) {
    const io::Address peer(rdma_get_peer_addr(request.id));
    const io::Address local(rdma_get_local_addr(request.id));
    const size_t worker = next_worker_++ % endpoints_.size();
    Endpoint* endpoint = endpoints_[worker];
    const auto refuse = [&](const io::Error& error) {
      endpoint->loop().post([=] { note_refusal(*endpoint, peer, error.message()); });
    };

    // A stranger must not make the pool register with a device.
    auto in_use = endpoint->admits(peer, local)
                      ? device_for(request.id->verbs)
                      : io::Error::fixed(EACCES, "it is in no client list; add it to `clients`");
    if (!in_use) {
      reject(request);
      return refuse(in_use.error());
    }
    auto link = make_verbs_link(std::move(request), (*in_use)->device, settings_);
    if (!link) return refuse(link.error());
    endpoint->loop().post([endpoint, settings = settings_, threads = &device_threads_,
                           shared = (*in_use)->shared_queues[worker],
                           owner = std::make_shared<std::unique_ptr<Link>>(std::move(*link))] {
      serve_link(*endpoint, settings, std::move(*owner), shared, *threads);
    });
  }

  DeviceInUse* find(const ibv_context* context) {
    for (DeviceInUse& known : devices_) {
      if (known.device->context() == context) return &known;
    }
    return nullptr;
  }

  io::Result<DeviceInUse*> device_for(ibv_context* context) {
    if (DeviceInUse* known = find(context)) return known;
    auto device = Device::open(contexts_.track(context), memory_, settings_);
    if (!device) return device.error();
    return &devices_.emplace_back(*this, std::move(*device));
  }

  void review_soon() {
    if (review_timer_.running() && review_delay_ == kFirstReviewDelay) return;
    review_timer_.start(review_delay_ = kFirstReviewDelay);
  }

  void review() {
    // The kernel may be waiting for a removed device to be let go of.
    if (listeners_.has_channel()) contexts_.refresh();
    devices_.remove_if([](DeviceInUse& known) {
      if (!known.failed && !known.device->is_removed()) return false;
      io::log(io::LogLevel::kWarning, "RDMA device {} is gone", known.device->name());
      known.device->fail();
      return true;
    });

    const bool all_listening = listeners_.review();
    if (listeners_.has_channel()) contexts_.refresh();
    if (const auto registered = register_preallocated(); !registered) {
      io::log(io::LogLevel::kWarning, "{}", registered.error().message());
    }
    review_delay_ = std::min(2 * review_delay_, kSlowestReviewDelay);
    if (!all_listening || review_delay_ < kSettledReviewDelay) review_timer_.start(review_delay_);
  }

  Memory& memory_;
  const Settings settings_;
  const std::vector<Endpoint*> endpoints_;
  size_t next_worker_ = 0;
  Contexts contexts_;
  io::BlockingPool device_threads_;
  std::list<DeviceInUse> devices_;
  ListenerSet listeners_;
  HeldRequests held_{*endpoints_.front(), [this](CmEvent named) { hand_over(std::move(named)); }};
  io::Timer review_timer_;
  io::Duration review_delay_ = kFirstReviewDelay;
  HotplugMonitor hotplug_;
};

Server::Server(Memory& memory, const Settings& settings, std::vector<Endpoint*> endpoints)
    : internals_(std::make_unique<Internals>(memory, settings, std::move(endpoints))) {}

Server::~Server() = default;

io::Result<void> Server::listen(const io::Address& address) { return internals_->listen(address); }

void Server::stop_listening() { internals_->stop_listening(); }

io::Result<void> Server::register_preallocated() { return internals_->register_preallocated(); }

std::vector<ListenerState> Server::listeners() const { return internals_->listeners().states(); }

std::vector<DeviceFeatures> Server::devices() const { return internals_->features(); }

}  // namespace rpc::rdma
