#include "rpc/rdma/verbs_link.h"

#include <algorithm>

#include "io/watchers.h"
#include "rpc/rdma/verbs_completions.h"

namespace rpc::rdma {
namespace {

constexpr uint8_t kRetryForever = 7;
// How long a client waits before it repeats a Send that found no receive: 0.64 ms. The connection
// manager's default is 655 ms.
constexpr uint8_t kReceiverNotReadyTimer = 12;

class VerbsSharedQueue final : public ReceiveTarget {
 public:
  VerbsSharedQueue(std::shared_ptr<Device> device, SharedQueue queue)
      : device_(std::move(device)), queue_(std::move(queue)) {}

  ibv_srq* get() const { return queue_.get(); }

  PostStatus post_receives(ibv_recv_wr& chain, ibv_recv_wr*& refused) override {
    return PostStatus(ibv_post_srq_recv(queue_.get(), &chain, &refused));
  }

 private:
  std::shared_ptr<Device> device_;
  SharedQueue queue_;
};

class VerbsLink final : public Link, private AsyncListener {
 public:
  VerbsLink(std::shared_ptr<Device> device, EventChannel channel, CmEvent request)
      : device_(std::move(device)),
        channel_(std::move(channel)),
        id_(request.id),
        request_{io::Address(rdma_get_peer_addr(id_.get())),
                 io::Address(rdma_get_local_addr(id_.get())),
                 std::move(request.private_data),
                 request.initiator_depth,
                 device_->name(),
                 device_->traits()},
        async_job_([this] { deliver_async_events(); }) {}

  ~VerbsLink() override {
    VerbsLink::release();
    if (io::Loop* loop = loop_) loop->retract(async_job_);
  }

  const ConnectRequest& request() const override { return request_; }

  std::unique_ptr<ReceiveTarget> make_shared_queue(uint32_t depth) override {
    ibv_srq_init_attr attributes{.attr = {.max_wr = depth, .max_sge = 1}};
    SharedQueue queue(ibv_create_srq(device_->domain(), &attributes));
    if (!queue || attributes.attr.max_wr < depth) return nullptr;
    return std::make_unique<VerbsSharedQueue>(device_, std::move(queue));
  }

  io::Result<std::unique_ptr<CompletionSource>> make_completion_queue(uint32_t entries) override {
    return make_verbs_completions(device_, entries);
  }

  io::Result<OpenQueues> open(QueueDepths wanted, ReceiveTarget* shared,
                              CompletionSource& completions) override {
    const auto queue = open_verbs_queue(completions);
    if (!queue) return queue.error();
    if (!request_.device.shares_completions) own_completions_ = &completions;
    ibv_qp_init_attr attributes{.qp_context = static_cast<AsyncListener*>(this),
                                .send_cq = *queue,
                                .recv_cq = *queue,
                                .cap = {.max_send_wr = wanted.sends,
                                        .max_send_sge = request_.device.max_gather,
                                        .max_inline_data = wanted.inline_send_bytes},
                                .qp_type = IBV_QPT_RC};
    if (shared != nullptr) {
      attributes.srq = static_cast<VerbsSharedQueue*>(shared)->get();
    } else {
      attributes.cap.max_recv_wr = wanted.receives;
      attributes.cap.max_recv_sge = 1;
    }
    if (rdma_create_qp(id_.get(), device_->domain(), &attributes) != 0) {
      return io::system_error("cannot create a queue pair");
    }
    return OpenQueues{{std::min(wanted.sends, attributes.cap.max_send_wr),
                       std::min(wanted.receives, attributes.cap.max_recv_wr),
                       std::min(wanted.inline_send_bytes, attributes.cap.max_inline_data)},
                      id_->qp->qp_num};
  }

  io::Result<void> accept(Bytes private_data, uint32_t max_reads) override {
    // With no responder resources and no remote access, the client cannot reach server memory.
    rdma_conn_param parameters{.private_data = private_data.data(),
                               .private_data_len = static_cast<uint8_t>(private_data.size()),
                               .responder_resources = 0,
                               .initiator_depth = static_cast<uint8_t>(max_reads),
                               .rnr_retry_count = kRetryForever};
    if (rdma_accept(id_.get(), &parameters) != 0) return io::system_error("cannot accept it");
    accepted_ = true;
    ibv_qp_attr attributes{.min_rnr_timer = kReceiverNotReadyTimer};
    if (!request_.device.is_iwarp) ibv_modify_qp(id_->qp, &attributes, IBV_QP_MIN_RNR_TIMER);
    return {};
  }

  void disconnect() override {
    rdma_disconnect(id_.get());
    ibv_qp_attr attributes{.qp_state = IBV_QPS_ERR};  // In case the manager could not do it.
    ibv_modify_qp(id_->qp, &attributes, IBV_QP_STATE);
  }

  void release() override {
    if (!id_) return;
    if (!accepted_) rdma_reject(id_.get(), nullptr, 0);
    // After these two, no other thread can reach this link.
    if (id_->qp != nullptr) rdma_destroy_qp(id_.get());
    device_->remove(*this);
    if (own_completions_ != nullptr) close_verbs_queue(*own_completions_);
    id_.reset();
    channel_.reset();
  }

  void watch(LinkEvents& events) override {
    events_ = &events;
    loop_ = &io::Loop::current();
    device_->add(*this);
    if (async_events_ != 0) io::Loop::current().post(async_job_);
    cm_watcher_.emplace(channel_->fd, io::Readiness::kReadable, [this] { read_cm_events(); });
    cm_watcher_->start();
  }

  void stop_watching() override {
    events_ = nullptr;
    cm_watcher_.reset();
  }

  PostStatus post_receives(ibv_recv_wr& chain, ibv_recv_wr*& refused) override {
    return PostStatus(ibv_post_recv(id_->qp, &chain, &refused));
  }

  PostStatus post_sends(ibv_send_wr& chain) override {
    ibv_send_wr* refused = nullptr;
    return PostStatus(ibv_post_send(id_->qp, &chain, &refused));
  }

  bool note_invalidation_refused() override { return device_->note_invalidation_refused(); }

 private:
  void read_cm_events() {
    while (const std::optional<CmEvent> event = next_event(channel_.get())) {
      // Any other event for an accepted id means that the connection is over, or never began.
      if (event->type != RDMA_CM_EVENT_ESTABLISHED) events_->on_broken(rdma_event_str(event->type));
    }
  }

  static uint64_t bit_of(ibv_event_type type) { return uint64_t{1} << type; }

  void on_async_event(ibv_event_type type) override {
    async_events_ |= bit_of(type);
    if (io::Loop* loop = loop_) loop->post(async_job_);
  }

  void deliver_async_events() {
    if (events_ == nullptr) return;
    const uint64_t happened = async_events_.exchange(0);
    // The first call overtook the client's last handshake message, which may be lost.
    if ((happened & bit_of(IBV_EVENT_COMM_EST)) != 0) rdma_notify(id_.get(), IBV_EVENT_COMM_EST);
    if ((happened & ~bit_of(IBV_EVENT_COMM_EST)) != 0) {
      events_->on_broken("its queue pair or device failed");
    }
    if ((happened & bit_of(IBV_EVENT_QP_LAST_WQE_REACHED)) != 0) events_->on_receives_drained();
  }

  std::shared_ptr<Device> device_;
  EventChannel channel_;
  CmId id_;
  const ConnectRequest request_;
  bool accepted_ = false;
  CompletionSource* own_completions_ = nullptr;

  std::atomic<io::Loop*> loop_ = nullptr;
  LinkEvents* events_ = nullptr;
  std::optional<io::FdWatcher> cm_watcher_;
  std::atomic<uint64_t> async_events_ = 0;
  io::Callback async_job_;
};

}  // namespace

io::Result<std::unique_ptr<Link>> make_verbs_link(CmEvent request, std::shared_ptr<Device> device,
                                                  const Settings& settings) {
  const auto refuse = [&request](io::Error error) {
    reject(request);
    return error;
  };
  if (settings.ack_timeout) {
    const auto set = set_option(*request.id, RDMA_OPTION_ID_ACK_TIMEOUT, *settings.ack_timeout);
    if (!set) return refuse(io::system_error("cannot apply ack_timeout", set.error().code));
  }
  auto channel = open_event_channel();
  if (!channel) return refuse(channel.error());
  if (rdma_migrate_id(request.id, channel->get()) != 0) {
    return refuse(io::system_error("cannot move a connection to a worker"));
  }
  return std::make_unique<VerbsLink>(std::move(device), std::move(*channel), std::move(request));
}

void reject(const CmEvent& request) {
  const CmId id(request.id);
  rdma_reject(id.get(), nullptr, 0);
}

}  // namespace rpc::rdma
