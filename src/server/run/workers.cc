#include "server/run/workers.h"

#include "server/conf/sizing.h"

namespace server::run {

io::Result<void> Workers::start(const conf::Config& config, const Placement& placement) {
  const conf::ServerSettings& settings = config.server;
  const bool wants_ring = settings.io_uring == conf::AutoOrOff::kAuto;
  const auto body = [this, &config, &placement](const io::LoopThread::RunLoop& run_loop) {
    placement.move_worker(threads_.size());
    work(config, run_loop);
    return io::Result<void>();
  };
  std::optional<io::Error> no_ring;
  while (threads_.size() < settings.workers) {
    auto thread =
        io::LoopThread::start(fmt::format("worker-{}", threads_.size()), blocking_,
                              wants_ring ? io::UseIoUring::kIfAllowed : io::UseIoUring::kNo, body);
    if (!thread) {
      return io::Error(thread.error().code(),
                       fmt::format("{}; lower workers", thread.error().message()));
    }
    if (const auto& error = (*thread)->loop().ring_error()) no_ring = error;
    threads_.push_back(std::move(*thread));
  }
  if (no_ring && wants_ring) {
    io::log(io::LogLevel::kWarning, "{}; file I/O falls back to threads", no_ring->message());
  }
  return {};
}

// On the worker's thread. start() waits, and `config` lasts, until the loop runs.
void Workers::work(const conf::Config& config, const io::LoopThread::RunLoop& run_loop) {
  const conf::ServerSettings& settings = config.server;
  rpc::DescriptorShare share = conf::descriptor_share(config, conf::descriptor_limit());
  share.descriptors /= settings.workers;
  rpc::Endpoint endpoint(
      memory_, reply_cache_,
      {.max_connections = (settings.max_connections + settings.workers - 1) / settings.workers,
       .descriptor_share = share,
       .stall_timeout = settings.stall_timeout,
       .admits = [](const io::Address&, const io::Address&) { return false; },
       .load_table = load_table_});
  WorkerServices services(endpoint);
  services.follow(services_.entries());
  endpoints_.push_back(&endpoint);
  worker_services_.push_back(&services);
  run_loop();
}

void Workers::follow_services() {
  for (WorkerServices* worker : worker_services_) {
    worker->loop().post([worker, entries = services_.entries()] { worker->follow(entries); });
  }
}

io::Task<> Workers::shut_down(io::Duration patience) {
  draining_ = endpoints_.size();
  for (rpc::Endpoint* endpoint : endpoints_) {
    endpoint->loop().post([this, endpoint, patience] { shut_down_one(*endpoint, patience); });
  }
  while (draining_ > 0) co_await drained_.wait();
}

io::Detached Workers::shut_down_one(rpc::Endpoint& endpoint, io::Duration patience) {
  co_await endpoint.shut_down(patience);
  owner_.post([this] {
    --draining_;
    drained_.notify_all();
  });
}

}  // namespace server::run
