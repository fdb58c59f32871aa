#include "rpc/rdma/device.h"

#include <algorithm>

#include "io/log.h"

namespace rpc::rdma {
namespace {

// Null if `context` is no longer among the machine's devices.
DeviceList list_with(const ibv_context* context) {
  int count = 0;
  DeviceList list(rdma_get_devices(&count));
  if (list && std::find(&list[0], &list[count], context) == &list[count]) list.reset();
  return list;
}

}  // namespace

io::Result<std::shared_ptr<Device>> Device::open(ibv_context* context, Memory& memory) {
  DeviceList pin = list_with(context);
  if (!pin) return io::Error::fixed(ENODEV, "the device has been removed");
  ibv_device_attr limits{};
  if (const int code = ibv_query_device(context, &limits)) {
    return io::system_error("cannot query the device", code);
  }
  auto domain = rdmapool::ProtectionDomain::allocate(context);
  if (!domain) return domain.error();
  const auto keys = memory.pool().attach(*domain);
  if (!keys) return keys.error();
  memory.update_budget();
  make_non_blocking(context->async_fd);
  return std::shared_ptr<Device>(new Device(memory, std::move(pin), *domain, limits, *keys));
}

Device::Device(Memory& memory, DeviceList pin, std::shared_ptr<rdmapool::ProtectionDomain> domain,
               const ibv_device_attr& limits, rdmapool::DeviceId keys)
    : memory_(memory),
      pin_(std::move(pin)),
      domain_(std::move(domain)),
      limits_(limits),
      traits_{.keys = keys,
              .reads_need_remote_write = context()->device->transport_type == IBV_TRANSPORT_IWARP,
              .can_invalidate = (limits.device_cap_flags & IBV_DEVICE_MEM_MGT_EXTENSIONS) != 0,
              .max_gather = std::min(kMaxGather, static_cast<uint32_t>(limits.max_sge)),
              .max_queue_depth = static_cast<uint32_t>(limits.max_qp_wr)},
      name_(ibv_get_device_name(context()->device)) {}

Device::~Device() {
  memory_.pool().detach(traits_.keys);
  memory_.update_budget();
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
      static_cast<AsyncListener*>(event.element.qp->qp_context)->on_async_event(event.event_type);
      break;
    case IBV_EVENT_CQ_ERR:
      static_cast<AsyncListener*>(event.element.cq->cq_context)->on_async_event(event.event_type);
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

bool Device::is_present() {
  DeviceList fresh = list_with(context());
  if (!fresh) return false;
  pin_ = std::move(fresh);  // The old list may hold other devices, whose removal waits for it.
  return true;
}

void Device::fail() {
  const std::lock_guard lock(mutex_);
  failed_ = true;
  for (AsyncListener& listener : listeners_) listener.on_async_event(IBV_EVENT_DEVICE_FATAL);
}

}  // namespace rpc::rdma
