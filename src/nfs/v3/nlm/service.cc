#include "nfs/v3/nlm/service.h"

#include <pthread.h>

#include <future>
#include <thread>

#include "nfs/v3/nlm/program.h"

namespace nfs::v3::nlm {

class Service::Thread {
 public:
  Thread(Settings settings, io::BlockingPool& blocking)
      : portmap_port(settings.portmap_port),
        reclaim_patience(settings.reclaim_patience),
        thread_([this, &settings, &blocking] { run(std::move(settings), blocking); }) {
    has_started_.wait();
  }

  ~Thread() {
    if (!failure) loop->post([this] { loop->stop(); });
    thread_.join();
  }

  const uint16_t portmap_port;
  const io::Duration reclaim_patience;
  // Set by the time that the constructor returns.
  std::optional<io::Error> failure;
  io::Loop* loop = nullptr;
  Manager* manager = nullptr;

 private:
  void run(Settings settings, io::BlockingPool& blocking) {
    pthread_setname_np(pthread_self(), "locks");
    const auto own_loop = io::Loop::create(blocking, io::UseIoUring::kNo);
    if (!own_loop) return fail(own_loop.error());
    const auto own_manager = Manager::open(std::move(settings));
    if (!own_manager) return fail(own_manager.error());
    loop = own_loop->get();
    manager = own_manager->get();
    started_.set_value();
    loop->run();
    loop->block_on(manager->stop());
  }

  void fail(const io::Error& error) {
    failure = error;
    started_.set_value();
  }

  std::promise<void> started_;
  std::future<void> has_started_ = started_.get_future();
  std::thread thread_;
};

Service::Service(std::unique_ptr<Thread> thread) : thread_(std::move(thread)) {}

Service::~Service() = default;

io::Result<std::unique_ptr<Service>> Service::open(Settings settings, io::BlockingPool& blocking) {
  auto thread = std::make_unique<Thread>(std::move(settings), blocking);
  if (thread->failure) return *thread->failure;
  return std::unique_ptr<Service>(new Service(std::move(thread)));
}

std::unique_ptr<rpc::Program> Service::make_program(fs::FileSystem& file_system) {
  return std::make_unique<LockProgram>(file_system, *thread_->manager, *thread_->loop,
                                       thread_->portmap_port, thread_->reclaim_patience);
}

std::vector<rpc::portmap::Offer> Service::offers(uint16_t tcp_port) const {
  using Reach = rpc::portmap::Offer::Reach;
  return {{kProgram, kVersion, tcp_port, Reach::kTcp},
          {kProgram, kVersion, thread_->manager->callback_port(), Reach::kLoopbackUdp}};
}

io::Task<std::vector<std::string>> Service::begin(bool published) {
  return run_on(*thread_->loop, thread_->manager->begin(published));
}

Stats Service::stats() const { return thread_->manager->stats(); }

}  // namespace nfs::v3::nlm
