// The addresses that the RDMA server listens on.
#pragma once

#include <functional>
#include <list>
#include <string>

#include "io/address.h"
#include "io/watchers.h"
#include "rpc/rdma/settings.h"
#include "rpc/rdma/verbs_handles.h"

namespace rpc::rdma {

struct ListenerState {
  io::Address address;
  bool listening = false;
  std::string problem;  // Why not, with the remedy.
};

// One device that refuses IPv6 fails an IPv6 wildcard listener for all. The wildcard then stands
// for a listener on each IPv6 address of the other devices.
//
// Threads: the loop that made it.
class ListenerSet {
 public:
  // `on_request` takes over the request's id. `on_change` asks for a review() soon.
  ListenerSet(const Settings& settings, std::function<void(CmEvent)> on_request,
              std::function<void()> on_change);

  // As Server::listen().
  io::Result<void> add(const io::Address& address);
  void clear() { listeners_.clear(); }

  // Drops what has lost its address, and binds what is not bound. False if it should try again.
  bool review();

  bool has_channel() const { return channel_ != nullptr; }
  // Whether clients that connect to this address of the machine reach a listener.
  bool covers(const io::Address& local) const;
  std::vector<ListenerState> states() const;

 private:
  enum class Kind : uint8_t { kAsked, kRefusedWildcard, kStandIn };

  struct Listener {
    ListenerState state;
    Kind kind = Kind::kAsked;
    CmId id;
  };

  io::Result<void> bind(Listener& listener);
  io::Result<void> open_channel();
  io::Result<CmId> open_listening_id(const io::Address& address);
  bool add_stand_ins(const io::Address& wildcard);
  void read_events();
  bool has_lost_its_address(const Listener& listener);
  static void lose(Listener& listener, std::string problem);

  const Settings settings_;
  const std::function<void(CmEvent)> on_request_;
  const std::function<void()> on_change_;
  EventChannel channel_;
  std::optional<io::FdWatcher> channel_watcher_;
  std::list<Listener> listeners_;
};

}  // namespace rpc::rdma
