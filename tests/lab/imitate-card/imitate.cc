// Preloaded, this gives a software device the habits of other cards. IMITATE names them:
//
//   no-invalidate  Send with Invalidate is refused, after the requests ahead of it are posted
//   no-ipv6        listening is refused on the IPv6 wildcard, and on addresses that end in :bad
//   sleepy         accepting and destroying sleep for as long as /tmp/hold-accept and
//                  /tmp/hold-destroy exist, and make them one byte long to say so
//   nameless       the provider has no name, and its completion queues sleep in the same way
//   locks-queues   each queue pair pins 132 KiB, for as long as the process lives
//   damage         one byte of the tenth large RDMA Write is changed
//   tell           prints the options that a connection gets

#include <arpa/inet.h>
#include <dlfcn.h>
#include <rdma/rdma_cma.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

namespace {

bool imitates(const char* habit) {
  const char* habits = std::getenv("IMITATE");
  return habits != nullptr && std::strstr(habits, habit) != nullptr;
}

template <class Function>
Function* real(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

void sleep_while_there_is(const char* file) {
  while (imitates("sleepy") && truncate(file, 1) == 0) usleep(100000);
}

int (*real_post_send)(ibv_qp*, ibv_send_wr*, ibv_send_wr**) = nullptr;

int post_send(ibv_qp* queue, ibv_send_wr* chain, ibv_send_wr** refused) {
  static std::atomic<int> large_writes = 0;
  ibv_send_wr* previous = nullptr;
  for (ibv_send_wr* request = chain; request != nullptr;
       previous = request, request = request->next) {
    if (request->opcode == IBV_WR_RDMA_WRITE && request->sg_list->length >= 65536 &&
        imitates("damage") && ++large_writes == 10) {
      reinterpret_cast<unsigned char*>(request->sg_list->addr)[1000] ^= 1;
    }
    if (request->opcode != IBV_WR_SEND_WITH_INV || !imitates("no-invalidate")) continue;
    if (previous != nullptr) {
      previous->next = nullptr;
      const int code = real_post_send(queue, chain, refused);
      previous->next = request;
      if (code != 0) return code;
    }
    *refused = request;
    return EINVAL;
  }
  return real_post_send(queue, chain, refused);
}

}  // namespace

extern "C" {

int rdma_accept(rdma_cm_id* id, rdma_conn_param* parameters) {
  static std::once_flag once;
  std::call_once(once, [id] {
    real_post_send = id->verbs->ops.post_send;
    id->verbs->ops.post_send = post_send;
  });
  sleep_while_there_is("/tmp/hold-accept");
  const int status = real(rdma_accept, "rdma_accept")(id, parameters);
  ibv_qp_attr attributes{};
  ibv_qp_init_attr initial{};
  if (imitates("tell") && ibv_query_qp(id->qp, &attributes, IBV_QP_TIMEOUT, &initial) == 0) {
    std::fprintf(stderr, "card: the timeout is %d\n", attributes.timeout);
  }
  return status;
}

int rdma_create_qp(rdma_cm_id* id, ibv_pd* domain, ibv_qp_init_attr* attributes) {
  alignas(4096) static std::array<char, 132 << 10> queues;
  if (imitates("locks-queues") && ibv_reg_mr(domain, queues.data(), queues.size(),
                                             unsigned{IBV_ACCESS_LOCAL_WRITE}) == nullptr) {
    return -1;
  }
  return real(rdma_create_qp, "rdma_create_qp")(id, domain, attributes);
}

void rdma_destroy_qp(rdma_cm_id* id) {
  if (!imitates("nameless")) sleep_while_there_is("/tmp/hold-destroy");
  real(rdma_destroy_qp, "rdma_destroy_qp")(id);
}

int dladdr(const void* address, Dl_info* info) {
  return imitates("nameless") ? 0 : real(dladdr, "dladdr")(address, info);
}

ibv_cq* ibv_create_cq(ibv_context* context, int entries, void* owner, ibv_comp_channel* channel,
                      int vector) {
  if (imitates("nameless")) sleep_while_there_is("/tmp/hold-accept");
  return real(ibv_create_cq, "ibv_create_cq")(context, entries, owner, channel, vector);
}

int ibv_destroy_cq(ibv_cq* queue) {
  if (imitates("nameless")) sleep_while_there_is("/tmp/hold-destroy");
  return real(ibv_destroy_cq, "ibv_destroy_cq")(queue);
}

int rdma_listen(rdma_cm_id* id, int backlog) {
  const sockaddr_in6& address = id->route.addr.src_sin6;
  if (imitates("no-ipv6") && address.sin6_family == AF_INET6 &&
      (IN6_IS_ADDR_UNSPECIFIED(&address.sin6_addr) ||
       ntohs(address.sin6_addr.s6_addr16[7]) == 0xbad)) {
    errno = EAFNOSUPPORT;
    return -1;
  }
  return real(rdma_listen, "rdma_listen")(id, backlog);
}

int rdma_set_option(rdma_cm_id* id, int level, int name, void* value, size_t bytes) {
  const int status = real(rdma_set_option, "rdma_set_option")(id, level, name, value, bytes);
  if (imitates("tell") && status == 0 && name == RDMA_OPTION_ID_TOS) {
    std::fprintf(stderr, "card: the tos is %d\n", *static_cast<uint8_t*>(value));
  }
  return status;
}
}
