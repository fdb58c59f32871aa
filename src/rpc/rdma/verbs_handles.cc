#include "rpc/rdma/verbs_handles.h"

#include <fcntl.h>

namespace rpc::rdma {

void make_non_blocking(int fd) { fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK); }

io::Result<EventChannel> open_event_channel() {
  EventChannel channel(rdma_create_event_channel());
  if (!channel) return io::system_error("cannot reach the RDMA connection manager");
  make_non_blocking(channel->fd);
  return channel;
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
