#include "rpc/rdma/listener_set.h"

#include <rdmapool/verbs.h>

#include <algorithm>

#include "io/log.h"
#include "rpc/rdma/addresses.h"

namespace rpc::rdma {
namespace {

constexpr int kListenBacklog = 1024;

io::Error no_device() {
  return io::Error::fixed(ENODEV,
                          "no RDMA device; load your card's driver, or make a software one with "
                          "`rdma link add rxe0 type rxe netdev INTERFACE`");
}

io::Error explain_bind_failure(const io::Address& address, int code) {
  if (code == EADDRINUSE) {
    return {code, fmt::format("RDMA address {} is in use; stop the other server (the kernel's "
                              "lists its ports in /proc/fs/nfsd/portlist, and on iWARP a TCP "
                              "listener counts too) or change rdma_port",
                              address.text())};
  }
  if (code == ENODEV || code == EADDRNOTAVAIL) {
    return {EADDRNOTAVAIL, fmt::format("no RDMA device has the address {}; set listen to an "
                                       "address of an interface that `rdma link` shows",
                                       address.host_text())};
  }
  if (code == EAFNOSUPPORT) {
    return {code, fmt::format("cannot listen on RDMA {}: the device does not take IPv6; clients "
                              "must use an IPv4 address, which listen must include",
                              address.text())};
  }
  return io::system_error("cannot listen on RDMA " + address.text(), code);
}

}  // namespace

ListenerSet::ListenerSet(const Settings& settings, std::function<void(CmEvent)> on_request,
                         std::function<void()> on_change)
    : settings_(settings), on_request_(std::move(on_request)), on_change_(std::move(on_change)) {}

io::Result<void> ListenerSet::add(const io::Address& address) {
  if (address.is_loopback()) {
    return io::Error(EINVAL, fmt::format("RDMA cannot listen on {} alone; set listen to the "
                                         "address of an RDMA interface",
                                         address.host_text()));
  }
  Listener& listener = listeners_.emplace_back(Listener{{address}});
  auto bound = bind(listener);
  if (listener.kind == Kind::kRefusedWildcard && add_stand_ins(address)) return {};
  if (!bound) on_change_();
  return bound;
}

io::Result<void> ListenerSet::bind(Listener& listener) {
  auto id = open_listening_id(listener.state.address);
  listener.state.listening = id.ok();
  listener.state.problem = id ? "" : id.error().message();
  if (!id) {
    if (id.error().code() == EAFNOSUPPORT && listener.state.address.is_wildcard()) {
      listener.kind = Kind::kRefusedWildcard;
    }
    return id.error();
  }
  listener.id = std::move(*id);
  listener.state.address = listener.state.address.with_port(
      be16toh(rdma_get_src_port(listener.id.get())));  // The system may have chosen it.
  return {};
}

// True if it added any.
bool ListenerSet::add_stand_ins(const io::Address& wildcard) {
  bool added = false;
  for (const LocalAddress& local : interface_addresses()) {
    if (local.address.family() != wildcard.family() || covers(local.address)) continue;
    Listener stand_in{{local.address.with_port(wildcard.port())}, Kind::kStandIn};
    if (!bind(stand_in)) continue;
    io::log(io::LogLevel::kInfo, "listening on RDMA {}", stand_in.state.address.text());
    listeners_.push_back(std::move(stand_in));
    added = true;
  }
  return added;
}

io::Result<void> ListenerSet::open_channel() {
  if (channel_) return {};
  auto channel = open_event_channel();
  if (!channel) {
    return io::Error(ENODEV, fmt::format("{}; run `modprobe rdma_ucm`", channel.error().message()));
  }
  channel_ = std::move(*channel);
  channel_watcher_.emplace(channel_->fd, io::Readiness::kReadable, [this] { read_events(); });
  channel_watcher_->start();
  return {};
}

io::Result<CmId> ListenerSet::open_listening_id(const io::Address& address) {
  if (rdmapool::Device::names().empty()) return no_device();
  if (const auto opened = open_channel(); !opened) return opened.error();
  auto id = create_id(channel_.get());
  if (!id) return explain_bind_failure(address, id.error().code);
  std::ignore = set_option(**id, RDMA_OPTION_ID_AFONLY, int{1});
  if (settings_.tos) {
    if (const auto set = set_option(**id, RDMA_OPTION_ID_TOS, *settings_.tos); !set) {
      return io::system_error("cannot apply tos, so set it to auto", set.error().code);
    }
  }
  if (const auto bound = bind_id(**id, address); !bound) {
    return explain_bind_failure(address, bound.error().code);
  }
  if (rdma_listen(id->get(), kListenBacklog) != 0) return explain_bind_failure(address, errno);
  return std::move(*id);
}

void ListenerSet::read_events() {
  while (std::optional<CmEvent> event = next_event(channel_.get())) {
    if (event->type == RDMA_CM_EVENT_CONNECT_REQUEST) {
      on_request_(std::move(*event));
    } else if (event->type == RDMA_CM_EVENT_DEVICE_REMOVAL ||
               event->type == RDMA_CM_EVENT_ADDR_CHANGE) {
      for (Listener& listener : listeners_) {
        if (listener.id.get() == event->id) lose(listener, "its device or address went away");
      }
      on_change_();
    }
  }
}

// The kernel tells a listener nothing when its address is deleted, or given to another device.
bool ListenerSet::has_lost_its_address(const Listener& listener) {
  if (listener.state.address.is_wildcard()) return false;
  const auto probe = create_id(channel_.get());
  if (!probe) return false;
  if (const auto bound = bind_id(**probe, listener.state.address.with_port(0)); !bound) {
    return bound.error().code == ENODEV || bound.error().code == EADDRNOTAVAIL;
  }
  return (*probe)->verbs != listener.id->verbs || (*probe)->port_num != listener.id->port_num;
}

void ListenerSet::lose(Listener& listener, std::string problem) {
  io::log(io::LogLevel::kWarning, "no longer listening on RDMA {}: {}",
          listener.state.address.text(), problem);
  listener.id.reset();
  listener.state.listening = false;
  listener.state.problem = std::move(problem);
}

bool ListenerSet::review() {
  for (Listener& listener : listeners_) {
    if (listener.id && has_lost_its_address(listener)) lose(listener, "its address went away");
  }
  listeners_.remove_if([](const Listener& one) { return one.kind == Kind::kStandIn && !one.id; });

  bool settled = true;
  for (Listener& listener : listeners_) {
    if (listener.kind == Kind::kAsked && !listener.id && bind(listener)) {
      io::log(io::LogLevel::kInfo, "listening on RDMA {}", listener.state.address.text());
    }
    if (listener.kind == Kind::kRefusedWildcard) {
      add_stand_ins(listener.state.address);
    } else if (!listener.id) {
      settled = false;
    }
  }
  return settled;
}

bool ListenerSet::covers(const io::Address& local) const {
  return std::any_of(listeners_.begin(), listeners_.end(), [&](const Listener& listener) {
    const io::Address& bound = listener.state.address;
    return listener.id &&
           (bound.is_wildcard() ? bound.family() == local.family() : bound.host() == local.host());
  });
}

std::vector<ListenerState> ListenerSet::states() const {
  const bool any_listens = std::any_of(listeners_.begin(), listeners_.end(),
                                       [](const Listener& one) { return one.state.listening; });
  std::vector<ListenerState> states;
  for (const Listener& listener : listeners_) {
    // It waits for nothing, so it is news only if clients have no other way in.
    if (listener.kind != Kind::kRefusedWildcard || !any_listens) states.push_back(listener.state);
  }
  return states;
}

}  // namespace rpc::rdma
