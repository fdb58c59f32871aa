// Many connections to the server's usual ports, each answered for an NFS NULL call.
//
//   crowd hold ADDRESS RDMA_COUNT TCP_COUNT SECONDS   all at once; prints "held" when they are
//   crowd churn ADDRESS RDMA_COUNT TCP_COUNT          one after another

#include <arpa/inet.h>
#include <rdma/rdma_verbs.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <list>
#include <memory>
#include <string>

namespace {

constexpr uint32_t kXid = 7;
// The RPC call, after room for either transport's header.
constexpr std::array<uint32_t, 17> kRdmaCall{kXid, 1, 1, 0, 0, 0, 0, kXid, 0, 2, 100003, 3};
constexpr std::array<uint32_t, 11> kTcpCall{0x80000028, kXid, 0, 2, 100003, 3};
constexpr size_t kReplyBytes = 24;

void require(bool done, const char* what) {
  if (done) return;
  std::perror(what);
  std::exit(1);
}

template <size_t Words>
std::array<uint32_t, Words> to_wire(std::array<uint32_t, Words> words) {
  for (uint32_t& word : words) word = htonl(word);
  return words;
}

bool is_success(const uint32_t* reply) { return ntohl(reply[0]) == kXid && reply[5] == 0; }

class RdmaCaller {
 public:
  explicit RdmaCaller(const char* host) {
    rdma_addrinfo hints{};
    hints.ai_port_space = RDMA_PS_TCP;
    rdma_addrinfo* address = nullptr;
    require(rdma_getaddrinfo(host, "20049", &hints, &address) == 0, "rdma_getaddrinfo");
    ibv_qp_init_attr queues{.cap = {1, 1, 1, 1}, .sq_sig_all = 1};
    require(rdma_create_ep(&id_, address, nullptr, &queues) == 0, "rdma_create_ep");
    rdma_freeaddrinfo(address);
    region_ = rdma_reg_msgs(id_, &memory_, sizeof memory_);
    require(region_ != nullptr, "rdma_reg_msgs");
    require(rdma_connect(id_, nullptr) == 0, "rdma_connect");
  }
  RdmaCaller(const RdmaCaller&) = delete;
  ~RdmaCaller() {
    rdma_dereg_mr(region_);
    rdma_destroy_ep(id_);
  }

  void call() {
    memory_.reply.fill(UINT32_MAX);
    ibv_wc done{};
    require(rdma_post_recv(id_, nullptr, &memory_.reply, sizeof memory_.reply, region_) == 0 &&
                rdma_post_send(id_, nullptr, &memory_.call, sizeof memory_.call, region_, 0) == 0,
            "posting");
    require(rdma_get_send_comp(id_, &done) == 1 && done.status == IBV_WC_SUCCESS, "sending");
    require(rdma_get_recv_comp(id_, &done) == 1 && done.status == IBV_WC_SUCCESS &&
                is_success(&memory_.reply[7]),
            "the reply over RDMA");
  }

 private:
  struct {
    std::array<uint32_t, kRdmaCall.size()> call = to_wire(kRdmaCall);
    std::array<uint32_t, 256> reply{};
  } memory_;
  rdma_cm_id* id_ = nullptr;
  ibv_mr* region_ = nullptr;
};

class TcpCaller {
 public:
  explicit TcpCaller(const char* host) : fd_(socket(AF_INET, SOCK_STREAM, 0)) {
    const sockaddr_in address{AF_INET, htons(2049), {inet_addr(host)}};
    require(connect(fd_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
            "connect");
  }
  TcpCaller(const TcpCaller&) = delete;
  ~TcpCaller() { close(fd_); }

  void call() const {
    const auto message = to_wire(kTcpCall);
    std::array<uint32_t, 1 + kReplyBytes / 4> reply{};
    require(write(fd_, &message, sizeof message) == sizeof message, "write");
    require(recv(fd_, &reply, sizeof reply, MSG_WAITALL) == sizeof reply && is_success(&reply[1]),
            "the reply over TCP");
  }

 private:
  int fd_;
};

template <class Caller>
std::list<Caller> connect_all(const char* host, int count) {
  std::list<Caller> callers;
  for (int i = 0; i < count; ++i) callers.emplace_back(host);
  return callers;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "";
  if (!(mode == "hold" && argc == 6) && !(mode == "churn" && argc == 5)) {
    std::fputs("usage: crowd hold|churn ADDRESS RDMA_COUNT TCP_COUNT [SECONDS]\n", stderr);
    return 2;
  }
  const char* host = argv[2];
  const int rdma_count = std::stoi(argv[3]);
  const int tcp_count = std::stoi(argv[4]);
  if (mode == "churn") {
    for (int i = 0; i < rdma_count; ++i) RdmaCaller(host).call();
    for (int i = 0; i < tcp_count; ++i) TcpCaller(host).call();
    return 0;
  }
  auto over_rdma = connect_all<RdmaCaller>(host, rdma_count);
  const auto over_tcp = connect_all<TcpCaller>(host, tcp_count);
  for (RdmaCaller& caller : over_rdma) caller.call();
  for (const TcpCaller& caller : over_tcp) caller.call();
  std::puts("held");
  std::fflush(stdout);
  sleep(std::stoi(argv[5]));
  return 0;
}
