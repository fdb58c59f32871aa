#include "io/loop.h"

#include <ev.h>

#include <mutex>

#include "io/ring.h"

namespace io {
namespace {

thread_local Loop* current_loop = nullptr;

}  // namespace

struct Loop::Internals {
  ev_async doorbell;
  ev_prepare before_sleep;
  ev_idle stay_awake;

  std::mutex mutex;
  List<Job> jobs;
  std::vector<std::function<void()>> functions;
};

Result<std::unique_ptr<Loop>> Loop::create(BlockingPool& blocking, UseIoUring use_io_uring) {
  struct ev_loop* raw = ev_loop_new(unsigned{EVBACKEND_EPOLL} | EVFLAG_NOENV | EVFLAG_NOTIMERFD);
  if (raw == nullptr) return system_error("cannot create an event loop");
  std::unique_ptr<Loop> loop(new Loop(raw, blocking));
  if (use_io_uring == UseIoUring::kNo) {
    loop->ring_error_ = Error::fixed(ENOSYS, "io_uring is turned off");
  } else if (auto ring = Ring::create(*loop)) {
    loop->ring_ = std::move(*ring);
  } else {
    loop->ring_error_ = ring.error();
  }
  return loop;
}

Loop::Loop(struct ev_loop* raw, BlockingPool& blocking)
    : raw_(raw), blocking_(blocking), internals_(std::make_unique<Internals>()) {
  current_loop = this;
  ev_async_init(&internals_->doorbell,
                [](struct ev_loop*, ev_async*, int) { current().run_posted(); });
  ev_prepare_init(&internals_->before_sleep,
                  [](struct ev_loop*, ev_prepare*, int) { current().run_deferred(); });
  ev_idle_init(&internals_->stay_awake, [](struct ev_loop*, ev_idle*, int) {});
  ev_async_start(raw_, &internals_->doorbell);
  ev_prepare_start(raw_, &internals_->before_sleep);
}

Loop::~Loop() {
  ring_.reset();
  const std::lock_guard lock(internals_->mutex);  // Outwaits a post() that is still ringing.
  ev_loop_destroy(raw_);
  current_loop = nullptr;
}

Loop& Loop::current() { return *current_loop; }

void Loop::run() {
  while (!stopping_) run_once();
  stopping_ = false;
}

void Loop::run_once() { ev_run(raw_, EVRUN_ONCE); }

void Loop::stop() {
  post([this] { stopping_ = true; });
}

void Loop::post(std::function<void()> function) {
  const std::lock_guard lock(internals_->mutex);
  internals_->functions.push_back(std::move(function));
  ev_async_send(raw_, &internals_->doorbell);
}

void Loop::post(Job& job) {
  const std::lock_guard lock(internals_->mutex);
  if (job.linked()) return;
  internals_->jobs.push_back(job);
  ev_async_send(raw_, &internals_->doorbell);
}

void Loop::retract(Job& job) {
  const std::lock_guard lock(internals_->mutex);
  job.unlink();
}

void Loop::run_posted() {
  // What is posted meanwhile waits for the next turn, so that it cannot starve descriptors.
  List<Job> jobs;
  std::vector<std::function<void()>> functions;
  std::unique_lock lock(internals_->mutex);
  jobs.append(internals_->jobs);
  functions.swap(internals_->functions);
  while (Job* job = jobs.pop_front()) {
    lock.unlock();
    job->run();
    lock.lock();
  }
  lock.unlock();
  for (auto& function : functions) function();
}

void Loop::run_deferred() {
  // A few rounds let one flush lead to the next (a read completes, its reply is sent) with no
  // poll in between. Past those, descriptors get their turn.
  constexpr int kRounds = 4;
  for (int round = 0; round < kRounds && !deferred_.empty(); ++round) {
    List<Job> jobs;
    jobs.append(deferred_);
    while (Job* job = jobs.pop_front()) job->run();
  }
  if (deferred_.empty()) {
    ev_idle_stop(raw_, &internals_->stay_awake);
  } else {
    ev_idle_start(raw_, &internals_->stay_awake);
  }
}

}  // namespace io
