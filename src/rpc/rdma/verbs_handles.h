// Owners for the verbs and connection-manager objects that the pool library has none for.
#pragma once

#include <rdma/rdma_cma.h>

#include <memory>
#include <optional>
#include <vector>

#include "io/address.h"

namespace rpc::rdma {

template <auto Destroy>
struct Destroyer {
  template <class T>
  void operator()(T* object) const {
    Destroy(object);
  }
};

using EventChannel = std::unique_ptr<rdma_event_channel, Destroyer<rdma_destroy_event_channel>>;
using CmId = std::unique_ptr<rdma_cm_id, Destroyer<rdma_destroy_id>>;
using CompletionChannel = std::unique_ptr<ibv_comp_channel, Destroyer<ibv_destroy_comp_channel>>;
using CompletionQueue = std::unique_ptr<ibv_cq, Destroyer<ibv_destroy_cq>>;
using SharedQueue = std::unique_ptr<ibv_srq, Destroyer<ibv_destroy_srq>>;
// While it is held, librdmacm keeps these devices' contexts open, even after they are removed.
using DeviceList = std::unique_ptr<ibv_context*[], Destroyer<rdma_free_devices>>;

void make_non_blocking(int fd);

// The rdma-core provider that drives the device, such as mlx5.
std::string provider_of(const ibv_context& context);
// InfiniBand, RoCE or iWARP, by the first port.
std::string fabric_of(ibv_context& context);

// Non-blocking.
io::Result<EventChannel> open_event_channel();

io::SysResult<CmId> create_id(rdma_event_channel* channel);
io::SysResult<void> bind_id(rdma_cm_id& id, const io::Address& address);

template <class Value>
io::SysResult<void> set_option(rdma_cm_id& id, int option, Value value) {
  if (rdma_set_option(&id, RDMA_OPTION_ID, option, &value, sizeof value) == 0) return {};
  return io::Errno{errno};
}

// A copy of an event, which has been acknowledged: an id cannot be destroyed before that.
struct CmEvent {
  rdma_cm_event_type type;
  rdma_cm_id* id;
  uint8_t initiator_depth = 0;  // These two are what the other side offered.
  std::vector<std::byte> private_data;
};

std::optional<CmEvent> next_event(rdma_event_channel* channel);

}  // namespace rpc::rdma
