// Preloaded into the server, this counts its verbs calls in the file that VERBS_COUNTS names, as
// 64-bit numbers in the order of Counts.

#include <dlfcn.h>
#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>

namespace {

struct Counts {
  std::atomic<uint64_t> replies;
  std::atomic<uint64_t> inline_replies;
  std::atomic<uint64_t> send_posts;
  std::atomic<uint64_t> receive_posts;
  std::atomic<uint64_t> polls;
  std::atomic<uint64_t> completions;
  std::atomic<uint64_t> armings;
  std::atomic<uint64_t> events;
};

Counts* counts = nullptr;
ibv_context_ops provider;

void open_counts() {
  const char* const path = std::getenv("VERBS_COUNTS");
  const int fd = path != nullptr ? open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600) : -1;
  void* const memory =
      ftruncate(fd, sizeof(Counts)) == 0
          ? mmap(nullptr, sizeof(Counts), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
          : MAP_FAILED;
  if (memory == MAP_FAILED) {
    std::perror("cannot map the file that VERBS_COUNTS names");
    std::_Exit(1);
  }
  close(fd);
  counts = static_cast<Counts*>(memory);
}

int post_send(ibv_qp* queue, ibv_send_wr* chain, ibv_send_wr** refused) {
  ++counts->send_posts;
  for (const ibv_send_wr* request = chain; request != nullptr; request = request->next) {
    if (request->opcode != IBV_WR_SEND && request->opcode != IBV_WR_SEND_WITH_INV) continue;
    ++counts->replies;
    if ((request->send_flags & IBV_SEND_INLINE) != 0) ++counts->inline_replies;
  }
  return provider.post_send(queue, chain, refused);
}

int post_recv(ibv_qp* queue, ibv_recv_wr* chain, ibv_recv_wr** refused) {
  ++counts->receive_posts;
  return provider.post_recv(queue, chain, refused);
}

int post_srq_recv(ibv_srq* queue, ibv_recv_wr* chain, ibv_recv_wr** refused) {
  ++counts->receive_posts;
  return provider.post_srq_recv(queue, chain, refused);
}

int poll_cq(ibv_cq* queue, int most, ibv_wc* into) {
  const int found = provider.poll_cq(queue, most, into);
  ++counts->polls;
  if (found > 0) counts->completions += found;
  return found;
}

int req_notify_cq(ibv_cq* queue, int solicited_only) {
  ++counts->armings;
  return provider.req_notify_cq(queue, solicited_only);
}

// The data path's calls are inline functions that go through this table.
void intercept(ibv_context_ops& calls) {
  open_counts();
  provider = calls;
  calls.post_send = post_send;
  calls.post_recv = post_recv;
  calls.post_srq_recv = post_srq_recv;
  calls.poll_cq = poll_cq;
  calls.req_notify_cq = req_notify_cq;
}

template <class Function>
Function* real(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

extern "C" {

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  static std::once_flag once;
  std::call_once(once, intercept, context->ops);
  return real(ibv_create_comp_channel, "ibv_create_comp_channel")(context);
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  static auto* const next = real(ibv_get_cq_event, "ibv_get_cq_event");
  ++counts->events;
  return next(channel, cq, cq_context);
}
}
