#include "server/run/workers.h"

#include <pthread.h>

#include <latch>
#include <system_error>
#include <thread>

namespace server::run {

class Workers::Thread {
 public:
  // Returns once the thread serves, or has failed to.
  Thread(Workers& workers, const conf::ServerSettings& settings, size_t index) {
    try {
      thread_ = std::thread([&, index] { run(workers, settings, index); });
      started_.wait();
    } catch (const std::system_error& error) {
      failure_ = io::system_error("cannot start a worker thread", error.code().value());
    }
  }

  ~Thread() {
    if (endpoint_ != nullptr) endpoint_->loop().stop();
    if (thread_.joinable()) thread_.join();
  }

  rpc::Endpoint* endpoint() const { return endpoint_; }
  const std::optional<io::Error>& failure() const { return failure_; }

 private:
  void run(Workers& workers, const conf::ServerSettings& settings, size_t index) {
    pthread_setname_np(pthread_self(), fmt::format("worker-{}", index).c_str());
    const bool wants_ring = settings.io_uring == conf::AutoOrOff::kAuto;
    auto loop = io::Loop::create(workers.blocking_,
                                 wants_ring ? io::UseIoUring::kIfAllowed : io::UseIoUring::kNo);
    if (!loop) {
      failure_ = loop.error();
      return started_.count_down();
    }
    Backend& backend = workers.backend_;
    const std::unique_ptr<ProgramSet> programs = backend.make_programs();
    rpc::Endpoint endpoint(
        workers.memory_, workers.reply_cache_,
        {.max_connections = (settings.max_connections + settings.workers - 1) / settings.workers,
         .stall_timeout = settings.stall_timeout,
         .admits = [&backend](const io::Address& peer, const io::Address& local) {
           return backend.admits(peer, local);
         }});
    for (rpc::Program* program : programs->all()) endpoint.add(*program);
    endpoint_ = &endpoint;
    started_.count_down();
    (*loop)->run();
  }

  std::latch started_{1};
  std::optional<io::Error> failure_;
  rpc::Endpoint* endpoint_ = nullptr;
  std::thread thread_;
};

Workers::Workers(Backend& backend, rpc::Memory& memory, io::BlockingPool& blocking)
    : backend_(backend), memory_(memory), blocking_(blocking) {}

Workers::~Workers() = default;

io::Result<void> Workers::start(const conf::ServerSettings& settings) {
  std::optional<io::Error> no_ring;
  while (threads_.size() < settings.workers) {
    auto thread = std::make_unique<Thread>(*this, settings, threads_.size());
    if (const auto& failure = thread->failure()) {
      return io::Error(failure->code(), fmt::format("{}; lower workers", failure->message()));
    }
    if (const auto& error = thread->endpoint()->loop().ring_error()) no_ring = error;
    endpoints_.push_back(thread->endpoint());
    threads_.push_back(std::move(thread));
  }
  if (no_ring && settings.io_uring == conf::AutoOrOff::kAuto) {
    io::log(io::LogLevel::kWarning, "{}; file I/O falls back to threads", no_ring->message());
  }
  return {};
}

void Workers::close_unadmitted() {
  for (rpc::Endpoint* endpoint : endpoints_) {
    endpoint->loop().post([endpoint] { endpoint->close_unadmitted(); });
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
