#include "tests/lab/cache/loopback.h"

#include <netinet/in.h>

#include <thread>

namespace rdmapool::testing {
namespace {

constexpr uint8_t kPort = 1;

ibv_global_route route_to_self(ibv_context* context) {
  ibv_global_route route{.hop_limit = 1};
  for (;; ++route.sgid_index) {
    require(ibv_query_gid(context, kPort, route.sgid_index, &route.dgid) == 0, "an IPv4 GID");
    if (IN6_IS_ADDR_V4MAPPED(route.dgid.raw)) return route;
  }
}

void connect_to(ibv_qp* local, const ibv_qp* remote) {
  ibv_qp_attr attributes{
      .qp_state = IBV_QPS_INIT,
      .path_mtu = IBV_MTU_1024,
      .dest_qp_num = remote->qp_num,
      .qp_access_flags = IBV_ACCESS_REMOTE_READ,
      .ah_attr = {.grh = route_to_self(local->context), .is_global = 1, .port_num = kPort},
      .max_rd_atomic = 1,
      .max_dest_rd_atomic = 1,
      .min_rnr_timer = 12,
      .port_num = kPort,
      .timeout = 20,
      .retry_cnt = 7,
      .rnr_retry = 7};
  const auto move_to = [&](ibv_qp_state state, int fields) {
    attributes.qp_state = state;
    require(ibv_modify_qp(local, &attributes, IBV_QP_STATE | fields) == 0, "ibv_modify_qp");
  };
  move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  move_to(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  move_to(IBV_QPS_RTS, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                           IBV_QP_MAX_QP_RD_ATOMIC);
}

}  // namespace

Loopback::Loopback(const std::shared_ptr<ProtectionDomain>& domain)
    : completions_(ibv_create_cq(domain->get()->context, 4, nullptr, nullptr, 0), ibv_destroy_cq),
      sender_(make_queue_pair(domain->get())),
      receiver_(make_queue_pair(domain->get())) {
  auto region = MemoryRegion::create(
      domain, {reinterpret_cast<std::byte*>(inbox_.data()), inbox_.size()}, Access::kLocalWrite);
  require(region.ok(), "registering the inbox");
  inbox_region_ = std::move(*region);
  connect_to(sender_.get(), receiver_.get());
  connect_to(receiver_.get(), sender_.get());
}

Loopback::QueuePair Loopback::make_queue_pair(ibv_pd* pd) const {
  ibv_qp_init_attr attributes{
      .send_cq = completions_.get(),
      .recv_cq = completions_.get(),
      .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
      .qp_type = IBV_QPT_RC,
      .sq_sig_all = 1};
  QueuePair pair(ibv_create_qp(pd, &attributes), ibv_destroy_qp);
  require(pair != nullptr, "ibv_create_qp");
  return pair;
}

std::string Loopback::send(const void* address, size_t bytes, LocalKey key) {
  ibv_sge sink{reinterpret_cast<uintptr_t>(inbox_.data()), kInboxBytes, raw(inbox_region_->lkey())};
  ibv_recv_wr receive{.sg_list = &sink, .num_sge = 1};
  ibv_recv_wr* refused_receive = nullptr;
  require(ibv_post_recv(receiver_.get(), &receive, &refused_receive) == 0, "ibv_post_recv");

  ibv_sge source{reinterpret_cast<uintptr_t>(address), static_cast<uint32_t>(bytes), raw(key)};
  ibv_send_wr request{.sg_list = &source, .num_sge = 1, .opcode = IBV_WR_SEND};
  ibv_send_wr* refused_send = nullptr;
  require(ibv_post_send(sender_.get(), &request, &refused_send) == 0, "ibv_post_send");

  size_t received = 0;
  for (int done = 0; done < 2; ++done) {
    const ibv_wc completion = next_completion();
    require(completion.status == IBV_WC_SUCCESS, ibv_wc_status_str(completion.status));
    if (completion.opcode == IBV_WC_RECV) received = completion.byte_len;
  }
  return {inbox_.data(), received};
}

void Loopback::bind(ibv_mw* window, ibv_mr* mr, const void* address, size_t bytes) {
  ibv_mw_bind request{.send_flags = IBV_SEND_SIGNALED,
                      .bind_info = {.mr = mr,
                                    .addr = reinterpret_cast<uintptr_t>(address),
                                    .length = bytes,
                                    .mw_access_flags = IBV_ACCESS_REMOTE_READ}};
  require(ibv_bind_mw(sender_.get(), window, &request) == 0, "ibv_bind_mw");
  const ibv_wc completion = next_completion();
  require(completion.status == IBV_WC_SUCCESS, ibv_wc_status_str(completion.status));
}

std::optional<std::string> Loopback::read(const void* address, size_t bytes, RemoteKey key) {
  ibv_sge sink{reinterpret_cast<uintptr_t>(inbox_.data()), static_cast<uint32_t>(bytes),
               raw(inbox_region_->lkey())};
  ibv_send_wr request{.sg_list = &sink, .num_sge = 1, .opcode = IBV_WR_RDMA_READ};
  request.wr.rdma = {.remote_addr = reinterpret_cast<uintptr_t>(address), .rkey = raw(key)};
  ibv_send_wr* refused = nullptr;
  require(ibv_post_send(receiver_.get(), &request, &refused) == 0, "ibv_post_send");
  const ibv_wc completion = next_completion();
  if (completion.status == IBV_WC_REM_ACCESS_ERR) return {};
  require(completion.status == IBV_WC_SUCCESS, ibv_wc_status_str(completion.status));
  return std::string(inbox_.data(), bytes);
}

ibv_wc Loopback::next_completion() {
  ibv_wc completion{};
  while (ibv_poll_cq(completions_.get(), 1, &completion) == 0) std::this_thread::yield();
  return completion;
}

}  // namespace rdmapool::testing
