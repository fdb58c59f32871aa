#include "rpc/rdma/server.h"

#include <algorithm>
#include <list>

#include "io/log.h"
#include "rpc/rdma/connection.h"
#include "rpc/rdma/hotplug.h"
#include "rpc/rdma/verbs_link.h"

namespace rpc::rdma {
namespace {

constexpr int kListenBacklog = 1024;
// A change is announced before it has settled, so the server looks again, ever more slowly.
constexpr io::Duration kFirstReviewDelay = std::chrono::milliseconds(100);
constexpr io::Duration kSettledReviewDelay = std::chrono::seconds(5);
constexpr io::Duration kSlowestReviewDelay = std::chrono::seconds(60);

io::Error no_device() {
  return io::Error::fixed(ENODEV,
                          "no RDMA device; load your card's driver, or make a software one with "
                          "`rdma link add rxe0 type rxe netdev INTERFACE`");
}

io::Error explain_bind_failure(const io::Address& address, int code) {
  if (code == EADDRINUSE) {
    return {code, fmt::format("RDMA address {} is in use; stop the other server (the kernel's "
                              "lists its ports in /proc/fs/nfsd/portlist) or change rdma_port",
                              address.text())};
  }
  if (code == ENODEV || code == EADDRNOTAVAIL) {
    return {EADDRNOTAVAIL, fmt::format("no RDMA device has the address {}; set listen to an "
                                       "address of an interface that `rdma link` shows",
                                       address.host_text())};
  }
  return io::system_error("cannot listen on RDMA " + address.text(), code);
}

}  // namespace

class Server::Internals {
 public:
  Internals(Memory& memory, const Settings& settings, std::vector<Endpoint*> endpoints)
      : memory_(memory),
        settings_(settings),
        endpoints_(std::move(endpoints)),
        review_timer_([this] { review(); }),
        hotplug_([this] { review_soon(); }) {}

  io::Result<void> listen(const io::Address& address) {
    if (address.is_loopback()) {
      return io::Error(EINVAL, fmt::format("RDMA cannot listen on {} alone; set listen to the "
                                           "address of an RDMA interface",
                                           address.host_text()));
    }
    auto bound = bind(listeners_.emplace_back(Listener{{address}}));
    if (!bound) review_soon();
    return bound;
  }

  void stop_listening() { listeners_.clear(); }

  std::vector<ListenerState> states() const {
    std::vector<ListenerState> result;
    result.reserve(listeners_.size());
    for (const Listener& listener : listeners_) result.push_back(listener.state);
    return result;
  }

 private:
  struct Listener {
    ListenerState state;
    CmId id;
  };

  struct DeviceInUse {
    DeviceInUse(Internals& server, std::shared_ptr<Device> opened)
        : device(std::move(opened)),
          shared_receives(std::make_shared<std::vector<SharedReceives>>(server.endpoints_.size())),
          watcher(device->context()->async_fd, io::Readiness::kReadable, [this, &server] {
            if (device->read_async_events()) return;
            failed = true;
            watcher.stop();
            server.review_soon();
          }) {
      watcher.start();
    }

    std::shared_ptr<Device> device;
    std::shared_ptr<std::vector<SharedReceives>> shared_receives;  // Each is for its worker only.
    io::FdWatcher watcher;
    bool failed = false;
  };

  io::Result<void> bind(Listener& listener) {
    auto id = open_listening_id(listener.state.address);
    listener.state.listening = id.ok();
    listener.state.problem = id ? "" : id.error().message();
    if (!id) return id.error();
    listener.id = std::move(*id);
    contexts_.refresh();
    return {};
  }

  io::Result<CmId> open_listening_id(io::Address address) {
    if (rdmapool::Device::names().empty()) return no_device();
    if (!channel_) {
      auto channel = open_event_channel();
      if (!channel) {
        return io::Error(ENODEV,
                         fmt::format("{}; run `modprobe rdma_ucm`", channel.error().message()));
      }
      channel_ = std::move(*channel);
      channel_watcher_.emplace(channel_->fd, io::Readiness::kReadable, [this] { read_events(); });
      channel_watcher_->start();
    }

    rdma_cm_id* raw = nullptr;
    if (rdma_create_id(channel_.get(), &raw, nullptr, RDMA_PS_TCP) != 0) {
      return explain_bind_failure(address, errno);
    }
    CmId id(raw);
    int yes = 1;
    rdma_set_option(raw, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &yes, sizeof yes);
    if (rdma_bind_addr(raw, const_cast<sockaddr*>(address.raw())) != 0 ||
        rdma_listen(raw, kListenBacklog) != 0) {
      return explain_bind_failure(address, errno);
    }
    return id;
  }

  void read_events() {
    while (std::optional<CmEvent> event = next_event(channel_.get())) {
      if (event->type == RDMA_CM_EVENT_CONNECT_REQUEST) {
        hand_over(std::move(*event));
      } else if (event->type == RDMA_CM_EVENT_DEVICE_REMOVAL ||
                 event->type == RDMA_CM_EVENT_ADDR_CHANGE) {
        for (Listener& listener : listeners_) {
          if (listener.id.get() == event->id) lose(listener, "its device or address went away");
        }
        review_soon();
      }
    }
  }

  // The kernel tells a listener nothing when its address is deleted, or given to another device.
  bool has_lost_its_address(const Listener& listener) {
    rdma_cm_id* raw = nullptr;
    if (listener.state.address.is_wildcard() ||
        rdma_create_id(channel_.get(), &raw, nullptr, RDMA_PS_TCP) != 0) {
      return false;
    }
    const CmId probe(raw);
    const io::Address any_port = listener.state.address.with_port(0);
    if (rdma_bind_addr(raw, const_cast<sockaddr*>(any_port.raw())) != 0) {
      return errno == ENODEV || errno == EADDRNOTAVAIL;
    }
    return raw->verbs != listener.id->verbs || raw->port_num != listener.id->port_num;
  }

  static void lose(Listener& listener, std::string problem) {
    io::log(io::LogLevel::kWarning, "no longer listening on RDMA {}: {}",
            listener.state.address.text(), problem);
    listener.id.reset();
    listener.state.listening = false;
    listener.state.problem = std::move(problem);
  }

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
    auto link = make_verbs_link(std::move(request), (*in_use)->device);
    if (!link) return refuse(link.error());
    endpoint->loop().post([endpoint, worker, settings = settings_,
                           shared = (*in_use)->shared_receives,
                           owner = std::make_shared<std::unique_ptr<Link>>(std::move(*link))] {
      serve_link(*endpoint, settings, std::move(*owner), (*shared)[worker]);
    });
  }

  io::Result<DeviceInUse*> device_for(ibv_context* context) {
    for (DeviceInUse& known : devices_) {
      if (known.device->context() == context) return &known;
    }
    auto device = Device::open(contexts_.track(context), memory_);
    if (!device) return device.error();
    return &devices_.emplace_back(*this, std::move(*device));
  }

  void review_soon() {
    if (review_timer_.running() && review_delay_ == kFirstReviewDelay) return;
    review_timer_.start(review_delay_ = kFirstReviewDelay);
  }

  void review() {
    // The kernel may be waiting for a removed device to be let go of.
    if (channel_) contexts_.refresh();
    devices_.remove_if([](DeviceInUse& known) {
      if (!known.failed && !known.device->is_removed()) return false;
      io::log(io::LogLevel::kWarning, "RDMA device {} is gone", known.device->name());
      known.device->fail();
      return true;
    });

    bool all_listening = true;
    for (Listener& listener : listeners_) {
      if (listener.id && has_lost_its_address(listener)) lose(listener, "its address went away");
      if (listener.id) continue;
      if (bind(listener)) {
        io::log(io::LogLevel::kInfo, "listening on RDMA {}", listener.state.address.text());
      } else {
        all_listening = false;
      }
    }
    review_delay_ = std::min(2 * review_delay_, kSlowestReviewDelay);
    if (!all_listening || review_delay_ < kSettledReviewDelay) review_timer_.start(review_delay_);
  }

  Memory& memory_;
  const Settings settings_;
  const std::vector<Endpoint*> endpoints_;
  size_t next_worker_ = 0;
  Contexts contexts_;
  EventChannel channel_;
  std::optional<io::FdWatcher> channel_watcher_;
  std::list<DeviceInUse> devices_;
  std::list<Listener> listeners_;
  io::Timer review_timer_;
  io::Duration review_delay_ = kFirstReviewDelay;
  HotplugMonitor hotplug_;
};

Server::Server(Memory& memory, const Settings& settings, std::vector<Endpoint*> endpoints)
    : internals_(std::make_unique<Internals>(memory, settings, std::move(endpoints))) {}

Server::~Server() = default;

io::Result<void> Server::listen(const io::Address& address) { return internals_->listen(address); }

void Server::stop_listening() { internals_->stop_listening(); }

std::vector<ListenerState> Server::listeners() const { return internals_->states(); }

}  // namespace rpc::rdma
