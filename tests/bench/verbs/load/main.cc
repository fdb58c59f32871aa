// NFS NULL calls over RDMA, on many connections in turn, with a fixed number in flight.
//
//   null-calls ADDRESS CONNECTIONS IN_FLIGHT CALLS PAUSE_MICROSECONDS
//
// It connects and warms up, prints "ready", and waits for a line of input. Then it makes the calls,
// prints "done", and keeps its connections until the input ends.

#include <arpa/inet.h>
#include <rdma/rdma_verbs.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <iostream>
#include <string>

namespace {

constexpr uint32_t kXid = 7;
constexpr size_t kTransportHeaderWords = 7;
constexpr size_t kAcceptStatusWord = kTransportHeaderWords + 5;
constexpr std::array<uint32_t, 17> kCall{kXid, 1, 1, 0, 0, 0, 0, kXid, 0, 2, 100003, 3};
constexpr int kSendSlots = 4;

void require(bool done, const char* what) {
  if (done) return;
  std::perror(what);
  std::exit(1);
}

// Its queues last as long as the process.
class Callers {
 public:
  Callers(const char* host, int count) {
    rdma_addrinfo hints{};
    hints.ai_port_space = RDMA_PS_TCP;
    rdma_addrinfo* address = nullptr;
    require(rdma_getaddrinfo(host, "20049", &hints, &address) == 0, "rdma_getaddrinfo");
    for (int i = 0; i < count; ++i) {
      Caller& caller = all_.emplace_back();
      idle_.push_back(&caller);
      require(rdma_create_ep(&caller.id, address, nullptr, nullptr) == 0, "rdma_create_ep");
      if (i == 0) make_completion_queue(caller.id->verbs, count * (kSendSlots + 1));
      connect(caller);
    }
    rdma_freeaddrinfo(address);
  }

  void call(int calls, int in_flight, int pause_microseconds) {
    for (int sent = 0, answered = 0; answered < calls;) {
      for (; sent < calls && sent - answered < in_flight && !idle_.empty(); ++sent) send_next();
      const int replies = take_replies();
      if (replies > 0 && pause_microseconds > 0) usleep(pause_microseconds);
      answered += replies;
    }
  }

 private:
  struct Caller {
    std::array<uint32_t, kCall.size()> call{};
    std::array<uint32_t, 256> reply{};
    rdma_cm_id* id = nullptr;
    ibv_mr* region = nullptr;
  };

  void make_completion_queue(ibv_context* device, int entries) {
    channel_ = ibv_create_comp_channel(device);
    require(channel_ != nullptr, "ibv_create_comp_channel");
    completions_ = ibv_create_cq(device, entries, nullptr, channel_, 0);
    require(completions_ != nullptr && ibv_req_notify_cq(completions_, 0) == 0, "ibv_create_cq");
  }

  void connect(Caller& caller) {
    ibv_qp_init_attr queues{.send_cq = completions_,
                            .recv_cq = completions_,
                            .cap = {kSendSlots, 1, 1, 1},
                            .qp_type = IBV_QPT_RC,
                            .sq_sig_all = 1};
    require(rdma_create_qp(caller.id, nullptr, &queues) == 0, "rdma_create_qp");
    for (size_t i = 0; i < kCall.size(); ++i) caller.call[i] = htonl(kCall[i]);
    caller.region = rdma_reg_msgs(caller.id, &caller, sizeof caller);
    require(caller.region != nullptr, "rdma_reg_msgs");
    require(rdma_connect(caller.id, nullptr) == 0, "rdma_connect");
  }

  void send_next() {
    Caller& next = *idle_.front();
    idle_.pop_front();
    next.reply[kAcceptStatusWord] = UINT32_MAX;
    require(rdma_post_recv(next.id, &next, &next.reply, sizeof next.reply, next.region) == 0 &&
                rdma_post_send(next.id, &next, &next.call, sizeof next.call, next.region, 0) == 0,
            "posting");
  }

  // Sleeps if there is no completion.
  int take_replies() {
    std::array<ibv_wc, 64> done{};
    const int count = ibv_poll_cq(completions_, done.size(), done.data());
    require(count >= 0, "ibv_poll_cq");
    if (count == 0) wait_for_event();
    int replies = 0;
    for (int i = 0; i < count; ++i) {
      require(done[i].status == IBV_WC_SUCCESS, ibv_wc_status_str(done[i].status));
      if (done[i].opcode != IBV_WC_RECV) continue;
      auto* const caller = reinterpret_cast<Caller*>(done[i].wr_id);
      require(caller->reply[kAcceptStatusWord] == 0, "the reply");
      idle_.push_back(caller);
      ++replies;
    }
    return replies;
  }

  void wait_for_event() {
    ibv_cq* queue = nullptr;
    void* unused = nullptr;
    require(ibv_get_cq_event(channel_, &queue, &unused) == 0, "ibv_get_cq_event");
    ibv_ack_cq_events(queue, 1);
    require(ibv_req_notify_cq(queue, 0) == 0, "ibv_req_notify_cq");
  }

  ibv_comp_channel* channel_ = nullptr;
  ibv_cq* completions_ = nullptr;
  std::deque<Caller> all_;
  std::deque<Caller*> idle_;
};

void say_and_wait(const char* word) {
  std::cout << word << '\n' << std::flush;
  std::string line;
  std::getline(std::cin, line);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 6) {
    std::fputs("usage: null-calls ADDRESS CONNECTIONS IN_FLIGHT CALLS PAUSE_MICROSECONDS\n",
               stderr);
    return 2;
  }
  const int connections = std::stoi(argv[2]);
  const int in_flight = std::stoi(argv[3]);
  Callers callers(argv[1], connections);
  callers.call(2 * connections + 100, in_flight, 0);
  say_and_wait("ready");
  callers.call(std::stoi(argv[4]), in_flight, std::stoi(argv[5]));
  say_and_wait("done");
  return 0;
}
