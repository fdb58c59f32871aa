// Two connected queue pairs on one device. This is plain verbs, with nothing of the pool in it.
#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <chrono>
#include <memory>
#include <stdexcept>
#include <string>
#include <system_error>
#include <thread>

namespace example {

// Failures throw.
class Loopback {
 public:
  explicit Loopback(ibv_pd* pd)
      : context_(pd->context),
        cq_(made(ibv_create_cq(context_, 2 * kDepth, nullptr, nullptr, 0), "ibv_create_cq")),
        sender_(create_queue_pair(pd)),
        receiver_(create_queue_pair(pd)) {
    connect(sender_.get(), receiver_->qp_num);
    connect(receiver_.get(), sender_->qp_num);
  }

  // Sends `from` on one queue pair, and receives it in `to` on the other.
  void send(ibv_sge from, ibv_sge to) {
    ibv_recv_wr receive{.sg_list = &to, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    check(ibv_post_recv(receiver_.get(), &receive, &refused), "ibv_post_recv");
    post({.sg_list = &from, .num_sge = 1, .opcode = IBV_WR_SEND});
    await_completion();
    await_completion();
  }

  // Writes `from` straight into the other side's memory.
  void write(ibv_sge from, uint64_t address, uint32_t rkey) {
    post({.sg_list = &from,
          .num_sge = 1,
          .opcode = IBV_WR_RDMA_WRITE,
          .wr = {.rdma = {address, rkey}}});
    await_completion();
  }

  // Binds a window of type 1 on the side that is written to.
  void bind(ibv_mw* window, ibv_mw_bind_info range) {
    ibv_mw_bind request{.bind_info = range};
    check(ibv_bind_mw(receiver_.get(), window, &request), "ibv_bind_mw");
    await_completion();
  }

 private:
  static constexpr int kDepth = 4;
  static constexpr uint8_t kPort = 1;

  struct Destroy {
    void operator()(ibv_cq* cq) const { ibv_destroy_cq(cq); }
    void operator()(ibv_qp* qp) const { ibv_destroy_qp(qp); }
  };

  static void check(int code, const char* call) {
    if (code != 0) throw std::system_error(code, std::generic_category(), call);
  }
  template <class T>
  static T* made(T* object, const char* call) {
    check(object == nullptr ? errno : 0, call);
    return object;
  }

  ibv_qp* create_queue_pair(ibv_pd* pd) const {
    ibv_qp_init_attr attributes{
        .send_cq = cq_.get(),
        .recv_cq = cq_.get(),
        .cap = {.max_send_wr = kDepth, .max_recv_wr = kDepth, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_RC,
        .sq_sig_all = 1};
    return made(ibv_create_qp(pd, &attributes), "ibv_create_qp");
  }

  // On Ethernet, the port's IPv4 address if it has one.
  ibv_ah_attr own_address(const ibv_port_attr& port) const {
    ibv_ah_attr address{.grh = {.hop_limit = 1}, .dlid = port.lid, .port_num = kPort};
    address.is_global = port.link_layer == IBV_LINK_LAYER_ETHERNET;
    for (int index = 0; index < port.gid_tbl_len && index <= UINT8_MAX; ++index) {
      ibv_gid gid{};
      if (ibv_query_gid(context_, kPort, index, &gid) != 0) continue;
      const bool is_ipv4 = gid.global.subnet_prefix == 0 && gid.raw[10] == 0xff;
      if (index != 0 && !is_ipv4) continue;
      address.grh.dgid = gid;
      address.grh.sgid_index = static_cast<uint8_t>(index);
      if (is_ipv4) break;
    }
    return address;
  }

  void connect(ibv_qp* qp, uint32_t peer) const {
    ibv_port_attr port{};
    check(ibv_query_port(context_, kPort, &port), "ibv_query_port");
    ibv_qp_attr attributes{.path_mtu = port.active_mtu,
                           .dest_qp_num = peer,
                           .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                           .ah_attr = own_address(port),
                           .min_rnr_timer = 12,
                           .port_num = kPort,
                           .timeout = 20,
                           .retry_cnt = 7,
                           .rnr_retry = 7};
    const auto move_to = [&](ibv_qp_state state, int fields) {
      attributes.qp_state = state;
      check(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | fields), "ibv_modify_qp");
    };
    move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    move_to(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                             IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    move_to(IBV_QPS_RTS, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                             IBV_QP_MAX_QP_RD_ATOMIC);
  }

  void post(ibv_send_wr request) {
    ibv_send_wr* refused = nullptr;
    check(ibv_post_send(sender_.get(), &request, &refused), "ibv_post_send");
  }

  void await_completion() {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
    ibv_wc completion{};
    int found = 0;
    while ((found = ibv_poll_cq(cq_.get(), 1, &completion)) == 0) {
      if (std::chrono::steady_clock::now() > deadline) check(ETIMEDOUT, "ibv_poll_cq");
      std::this_thread::yield();
    }
    check(found < 0 ? EIO : 0, "ibv_poll_cq");
    if (completion.status != IBV_WC_SUCCESS) {
      throw std::runtime_error(ibv_wc_status_str(completion.status));
    }
  }

  ibv_context* context_;
  std::unique_ptr<ibv_cq, Destroy> cq_;
  std::unique_ptr<ibv_qp, Destroy> sender_;
  std::unique_ptr<ibv_qp, Destroy> receiver_;
};

}  // namespace example
