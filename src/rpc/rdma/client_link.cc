#include "rpc/rdma/client_link.h"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>

namespace rpc::rdma {
namespace {

constexpr int kResolveMilliseconds = 5000;
constexpr uint8_t kLinuxRetries = 6;

}  // namespace

io::Result<std::unique_ptr<ClientLink>> ClientLink::resolve(const io::Address& server,
                                                            std::optional<uint8_t> tos) {
  const std::string failure = "no RDMA device has a route to " + server.host_text();
  std::unique_ptr<ClientLink> link(new ClientLink);
  auto channel = open_event_channel();
  if (!channel) return channel.error();
  link->channel_ = std::move(*channel);
  auto id = create_id(link->channel_.get());
  if (!id) return io::system_error(failure, id.error().code);
  link->id_ = std::move(*id);
  if (tos) {
    const auto set = set_option(*link->id_, RDMA_OPTION_ID_TOS, *tos);
    if (!set) return io::system_error("cannot apply tos", set.error().code);
  }
  if (rdma_resolve_addr(link->id_.get(), nullptr, const_cast<sockaddr*>(server.raw()),
                        kResolveMilliseconds) != 0) {
    return io::system_error(failure);
  }
  if (auto done = link->await_event(RDMA_CM_EVENT_ADDR_RESOLVED, failure); !done) {
    return done.error();
  }
  if (rdma_resolve_route(link->id_.get(), kResolveMilliseconds) != 0) {
    return io::system_error(failure);
  }
  if (auto done = link->await_event(RDMA_CM_EVENT_ROUTE_RESOLVED, failure); !done) {
    return done.error();
  }
  return link;
}

ClientLink::~ClientLink() {
  if (id_ && id_->qp != nullptr) rdma_destroy_qp(id_.get());
}

io::Result<void> ClientLink::await_event(rdma_cm_event_type expected, std::string_view failure) {
  pollfd ready{channel_->fd, POLLIN};
  poll(&ready, 1, 2 * kResolveMilliseconds);
  const std::optional<CmEvent> event = next_event(channel_.get());
  if (event && event->type == expected) return {};
  return io::Error(EHOSTUNREACH, fmt::format("{} ({})", failure,
                                             event ? rdma_event_str(event->type) : "no answer"));
}

io::Result<void> ClientLink::connect(std::shared_ptr<rdmapool::ProtectionDomain> domain,
                                     const Options& options) {
  domain_ = std::move(domain);
  depth_ = options.depth;
  message_bytes_ = options.message_bytes;
  if (auto made = make_queues(); !made) return made;
  for (uint64_t index = 0; index < depth_; ++index) post_receive(index);
  rdma_conn_param parameters{.private_data = options.private_data.data(),
                             .private_data_len = static_cast<uint8_t>(options.private_data.size()),
                             .responder_resources = RDMA_MAX_RESP_RES,
                             .initiator_depth = 0,
                             .retry_count = kLinuxRetries,
                             .rnr_retry_count = 0};
  if (rdma_connect(id_.get(), &parameters) != 0) return io::system_error("cannot connect");
  return {};
}

io::Result<void> ClientLink::make_queues() {
  slots_.resize(2 * message_bytes_ * depth_);
  auto region = rdmapool::MemoryRegion::create(domain_, slots_, rdmapool::Access::kLocalWrite);
  if (!region) return region.error();
  region_ = std::move(*region);
  completion_channel_.reset(ibv_create_comp_channel(context()));
  if (!completion_channel_) return io::system_error("cannot create a completion channel");
  make_non_blocking(completion_channel_->fd);
  completions_.reset(ibv_create_cq(context(), static_cast<int>(2 * depth_), nullptr,
                                   completion_channel_.get(), 0));
  if (!completions_ || ibv_req_notify_cq(completions_.get(), 0) != 0) {
    return io::system_error("cannot create a completion queue");
  }
  ibv_qp_init_attr attributes{.send_cq = completions_.get(),
                              .recv_cq = completions_.get(),
                              .cap = {depth_, depth_, 1, 1},
                              .qp_type = IBV_QPT_RC};
  if (rdma_create_qp(id_.get(), domain_->get(), &attributes) != 0) {
    return io::system_error("cannot create a queue pair");
  }
  return {};
}

void ClientLink::wait(std::span<ClientLink* const> links, io::Duration timeout) {
  std::vector<pollfd> ready;
  for (const ClientLink* link : links) {
    ready.push_back({link->completion_channel_->fd, POLLIN});
    ready.push_back({link->channel_->fd, POLLIN});
  }
  poll(ready.data(), ready.size(),
       static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(timeout).count()));
  for (size_t i = 0; i < links.size(); ++i) {
    if (ready[2 * i].revents != 0) links[i]->read_completions();
    if (ready[2 * i + 1].revents != 0) links[i]->read_events();
  }
}

void ClientLink::read_events() {
  while (std::optional<CmEvent> event = next_event(channel_.get())) {
    if (event->type == RDMA_CM_EVENT_ESTABLISHED) {
      connected_ = true;
      server_private_data_ = std::move(event->private_data);
    } else {
      read_completions();
      note_end(rdma_event_str(event->type));
    }
  }
}

void ClientLink::read_completions() {
  ibv_cq* queue = nullptr;
  void* unused = nullptr;
  if (ibv_get_cq_event(completion_channel_.get(), &queue, &unused) == 0) {
    ibv_ack_cq_events(queue, 1);
    if (ibv_req_notify_cq(queue, 0) != 0) note_end("the completion queue cannot be armed");
  }
  for (ibv_wc done{}; ibv_poll_cq(completions_.get(), 1, &done) == 1;) {
    if (done.status != IBV_WC_SUCCESS) {
      note_end(ibv_wc_status_str(done.status));
    } else if (done.wr_id < depth_) {
      const std::byte* const start = &slots_[done.wr_id * message_bytes_];
      received_.emplace_back(start, start + done.byte_len);
      post_receive(done.wr_id);
    } else {
      ++sends_completed_;
    }
  }
  post_unsent();
}

ibv_sge ClientLink::slot(uint64_t index, size_t bytes) const {
  return {reinterpret_cast<uintptr_t>(&slots_[index * message_bytes_]),
          static_cast<uint32_t>(bytes), raw(region_->lkey())};
}

void ClientLink::post_receive(uint64_t index) {
  ibv_sge memory = slot(index, message_bytes_);
  ibv_recv_wr request{.wr_id = index, .sg_list = &memory, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  if (ibv_post_recv(id_->qp, &request, &refused) != 0) note_end("a receive was refused");
}

void ClientLink::send(Bytes message) {
  if (message.size() > message_bytes_) return note_end("a message is too long");
  unsent_.emplace_back(message.begin(), message.end());
  post_unsent();
}

void ClientLink::post_unsent() {
  for (; !unsent_.empty() && sends_posted_ - sends_completed_ < depth_; unsent_.pop_front()) {
    const uint64_t index = depth_ + sends_posted_++ % depth_;
    std::copy(unsent_.front().begin(), unsent_.front().end(), &slots_[index * message_bytes_]);
    ibv_sge memory = slot(index, unsent_.front().size());
    ibv_send_wr request{.wr_id = index,
                        .sg_list = &memory,
                        .num_sge = 1,
                        .opcode = IBV_WR_SEND,
                        .send_flags = IBV_SEND_SIGNALED};
    ibv_send_wr* refused = nullptr;
    if (ibv_post_send(id_->qp, &request, &refused) != 0) note_end("a Send was refused");
  }
}

std::optional<ClientLink::Message> ClientLink::take_message() {
  if (received_.empty()) return std::nullopt;
  Message message = std::move(received_.front());
  received_.pop_front();
  return message;
}

void ClientLink::note_end(std::string_view reason) {
  if (end_.empty()) end_ = reason;
}

}  // namespace rpc::rdma
