#include "rpc/rdma/contexts.h"

#include <fcntl.h>

#include <algorithm>

#include "io/fd.h"

namespace rpc::rdma {

Context::Context(ibv_context* context) : pin_(rdma_get_devices(nullptr)), context_(context) {}

Context::~Context() {
  if (!removed_) return;
  // The numbers stay taken, for librdmacm to close when it comes to that.
  const io::Fd nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int fd : {context_->async_fd, context_->cmd_fd}) dup3(nothing.get(), fd, O_CLOEXEC);
}

std::shared_ptr<Context> Contexts::track(ibv_context* context) {
  for (const auto& known : tracked_) {
    if (known->get() == context) return known;
  }
  return tracked_.emplace_back(std::make_shared<Context>(context));
}

std::shared_ptr<Context> Contexts::named(std::string_view device) const {
  for (const auto& known : tracked_) {
    if (ibv_get_device_name(known->get()->device) == device) return known;
  }
  return nullptr;
}

void Contexts::refresh() {
  int count = 0;
  const std::unique_ptr<ibv_device*[], Destroyer<ibv_free_device_list>> present(
      ibv_get_device_list(&count));
  if (!present) return;
  std::erase_if(tracked_, [&](const std::shared_ptr<Context>& known) {
    known->removed_ = std::count(&present[0], &present[count], known->get()->device) == 0;
    return known->is_removed();
  });

  const DeviceList opened(rdma_get_devices(&count));
  for (int i = 0; i < count; ++i) track(opened[i]);
}

}  // namespace rpc::rdma
