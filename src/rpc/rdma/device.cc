#include "rpc/rdma/device.h"

#include <algorithm>
#include <array>

#include "io/log.h"
#include "rpc/rdma/relaxed_ordering.h"

namespace rpc::rdma {
namespace {

// These keep a destroyed queue pair's completions from naming freed memory, under the queue's lock.
// qedr and erdma do not, and cxgb4 holds a lock that polling needs while it sleeps to disconnect.
bool can_share_completions(std::string_view provider) {
  constexpr std::array<std::string_view, 7> kProviders{"mlx5",      "mlx4", "irdma", "bnxt_re",
                                                       "hfi1verbs", "rxe",  "siw"};
  return std::find(kProviders.begin(), kProviders.end(), provider) != kProviders.end();
}

// A client in this process, such as the self-test's, shares the device, and its queues have none.
void tell_listener(void* listener, ibv_event_type type) {
  if (listener != nullptr) static_cast<AsyncListener*>(listener)->on_async_event(type);
}

}  // namespace

io::Result<std::shared_ptr<Device>> Device::open(std::shared_ptr<Context> context, Memory& memory,
                                                 const Settings& settings) {
  ibv_device_attr limits{};
  if (const int code = ibv_query_device(context->get(), &limits)) {
    return io::system_error("cannot query the device", code);
  }
  auto domain = rdmapool::ProtectionDomain::allocate(context->get());
  if (!domain) return domain.error();
  auto registrar = rdmapool::make_verbs_registrar(*domain);
  if (settings.relaxed_ordering) registrar = with_relaxed_ordering(std::move(registrar));
  const auto keys = memory.pool().attach(std::move(registrar));
  if (!keys) return keys.error();
  memory.update_budget();
  make_non_blocking(context->get()->async_fd);
  return std::shared_ptr<Device>(new Device(memory, std::move(context), *domain, limits, *keys));
}

Device::Device(Memory& memory, std::shared_ptr<Context> context,
               std::shared_ptr<rdmapool::ProtectionDomain> domain, const ibv_device_attr& limits,
               rdmapool::DeviceId keys)
    : memory_(memory),
      context_(std::move(context)),
      domain_(std::move(domain)),
      traits_{.keys = keys,
              .is_iwarp = context_->get()->device->transport_type == IBV_TRANSPORT_IWARP,
              .can_invalidate = (limits.device_cap_flags & IBV_DEVICE_MEM_MGT_EXTENSIONS) != 0,
              .shares_completions = can_share_completions(provider_of(*context_->get())),
              .max_gather = std::min(kMaxGather, static_cast<uint32_t>(limits.max_sge)),
              .max_queue_depth = static_cast<uint32_t>(limits.max_qp_wr),
              .max_completions = static_cast<uint32_t>(limits.max_cqe),
              .max_shared_depth = limits.max_srq > 0 ? static_cast<uint32_t>(limits.max_srq_wr) : 0,
              .max_reads = static_cast<uint32_t>(limits.max_qp_init_rd_atom)},
      name_(ibv_get_device_name(context_->get()->device)) {}

Device::~Device() {
  memory_.pool().detach(traits_.keys);
  memory_.update_budget();
}

DeviceTraits Device::traits() const {
  DeviceTraits traits = traits_;
  if (refuses_invalidation_) traits.can_invalidate = false;
  return traits;
}

void Device::add(AsyncListener& listener) {
  const std::lock_guard lock(mutex_);
  listeners_.push_back(listener);
  if (failed_) listener.on_async_event(IBV_EVENT_DEVICE_FATAL);
}

void Device::remove(AsyncListener& listener) {
  const std::lock_guard lock(mutex_);
  listener.unlink();
}

bool Device::read_async_events() {
  ibv_async_event event{};
  while (ibv_get_async_event(context(), &event) == 0) {
    // Until the acknowledgement, destroying the object that the event names waits.
    const bool alive = handle(event);
    ibv_ack_async_event(&event);
    if (!alive) return false;
  }
  return errno == EAGAIN || errno == EINTR;
}

bool Device::handle(const ibv_async_event& event) {
  const char* const what = ibv_event_type_str(event.event_type);
  switch (event.event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
      tell_listener(event.element.qp->qp_context, event.event_type);
      break;
    case IBV_EVENT_CQ_ERR:
      tell_listener(event.element.cq->cq_context, event.event_type);
      break;
    case IBV_EVENT_DEVICE_FATAL:
      return false;
    case IBV_EVENT_SRQ_ERR:   // Each of its queue pairs gets a fatal event too.
    case IBV_EVENT_PORT_ERR:  // Connections outlast a short outage, and time out in a long one.
      io::log(io::LogLevel::kWarning, "RDMA device {}: {}", name_, what);
      break;
    case IBV_EVENT_PORT_ACTIVE:
      io::log(io::LogLevel::kInfo, "RDMA device {}: {}", name_, what);
      break;
    default:
      // Subnet and table changes are the connection manager's business. The rest concern features
      // that are not used: alternate paths, drained send queues, queue limits, work queues.
      io::log(io::LogLevel::kDebug, "RDMA device {}: {}", name_, what);
  }
  return true;
}

void Device::fail() {
  const std::lock_guard lock(mutex_);
  failed_ = true;
  for (AsyncListener& listener : listeners_) listener.on_async_event(IBV_EVENT_DEVICE_FATAL);
}

}  // namespace rpc::rdma
