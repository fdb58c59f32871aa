#include "rpc/rdma/verbs_handles.h"

#include <dlfcn.h>
#include <fcntl.h>

namespace rpc::rdma {

void make_non_blocking(int fd) { fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK); }

// Verbs has no call for this, but each provider is a library: libmlx5.so.1, librxe-rdmav34.so.
std::string provider_of(const ibv_context& context) {
  Dl_info code{};
  if (dladdr(reinterpret_cast<void*>(context.ops.poll_cq), &code) == 0) return "unknown";
  std::string_view name = code.dli_fname;
  name.remove_prefix(name.rfind('/') + 1);
  if (name.starts_with("lib")) name.remove_prefix(3);
  return std::string(name.substr(0, name.find_first_of("-.")));
}

std::string fabric_of(ibv_context& context) {
  if (context.device->transport_type == IBV_TRANSPORT_IWARP) return "iWARP";
  ibv_port_attr port{};
  ibv_query_port(&context, 1, &port);
  return port.link_layer == IBV_LINK_LAYER_ETHERNET ? "RoCE" : "InfiniBand";
}

io::Result<EventChannel> open_event_channel() {
  EventChannel channel(rdma_create_event_channel());
  if (!channel) return io::system_error("cannot reach the RDMA connection manager");
  make_non_blocking(channel->fd);
  return channel;
}

io::SysResult<CmId> create_id(rdma_event_channel* channel) {
  rdma_cm_id* id = nullptr;
  if (rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP) != 0) return io::Errno{errno};
  return CmId(id);
}

io::SysResult<void> bind_id(rdma_cm_id& id, const io::Address& address) {
  if (rdma_bind_addr(&id, const_cast<sockaddr*>(address.raw())) != 0) return io::Errno{errno};
  return {};
}

std::optional<CmEvent> next_event(rdma_event_channel* channel) {
  rdma_cm_event* raw = nullptr;
  if (rdma_get_cm_event(channel, &raw) != 0) return std::nullopt;
  CmEvent event{raw->event, raw->id};
  if (raw->event == RDMA_CM_EVENT_CONNECT_REQUEST || raw->event == RDMA_CM_EVENT_ESTABLISHED) {
    const rdma_conn_param& offer = raw->param.conn;
    event.initiator_depth = offer.initiator_depth;
    if (const auto* data = static_cast<const std::byte*>(offer.private_data)) {
      event.private_data.assign(data, data + offer.private_data_len);
    }
  }
  rdma_ack_cm_event(raw);
  return event;
}

}  // namespace rpc::rdma
