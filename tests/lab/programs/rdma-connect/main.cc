// Opens one RDMA connection and closes it. Fails with the connection manager's event if refused.
//
//   rdma-connect ADDRESS PORT

#include <rdma/rdma_cma.h>

#include <cstdio>
#include <memory>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: rdma-connect ADDRESS PORT\n", stderr);
    return 2;
  }
  rdma_addrinfo hints{};
  hints.ai_port_space = RDMA_PS_TCP;
  rdma_addrinfo* found = nullptr;
  if (rdma_getaddrinfo(argv[1], argv[2], &hints, &found) != 0) {
    std::perror("rdma_getaddrinfo");
    return 1;
  }
  const std::unique_ptr<rdma_addrinfo, void (*)(rdma_addrinfo*)> address(found, rdma_freeaddrinfo);

  ibv_qp_init_attr queues{};
  queues.cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1};
  rdma_cm_id* created = nullptr;
  if (rdma_create_ep(&created, address.get(), nullptr, &queues) != 0) {
    std::perror("rdma_create_ep");
    return 1;
  }
  const std::unique_ptr<rdma_cm_id, void (*)(rdma_cm_id*)> id(created, rdma_destroy_ep);

  if (rdma_connect(id.get(), nullptr) != 0) {
    std::perror(id->event != nullptr ? rdma_event_str(id->event->event) : "rdma_connect");
    return 1;
  }
  return rdma_disconnect(id.get()) == 0 ? 0 : 1;
}
