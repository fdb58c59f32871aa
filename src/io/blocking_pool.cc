#include "io/blocking_pool.h"

#include <pthread.h>

#include <condition_variable>
#include <csignal>
#include <mutex>
#include <vector>

#include "io/idle_priority.h"

namespace io {

class BlockingPool::Threads {
 public:
  explicit Threads(size_t max_threads) : max_threads_(max_threads) {}

  ~Threads() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    work_arrived_.notify_all();
    for (const pthread_t thread : threads_) pthread_join(thread, nullptr);
  }

  void submit(Job& job) {
    std::unique_lock lock(mutex_);
    if (unfinished_ >= threads_.size() && threads_.size() < max_threads_) add_thread();
    if (threads_.empty()) {  // The system gives no thread. Late is better than never.
      lock.unlock();
      job.run();
      return;
    }
    ++unfinished_;
    jobs_.push_back(job);
    lock.unlock();
    work_arrived_.notify_one();
  }

 private:
  void add_thread() {
    pthread_t thread{};
    const auto start = [](void* self) -> void* {
      static_cast<Threads*>(self)->work();
      return nullptr;
    };
    if (pthread_create(&thread, nullptr, start, this) != 0) return;
    IdlePriority::spare(thread);
    threads_.push_back(thread);
  }

  void work() {
    pthread_setname_np(pthread_self(), "blocking");
    sigset_t outside_signals;  // They would interrupt the calls that run here.
    sigemptyset(&outside_signals);
    for (const int signal : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&outside_signals, signal);
    pthread_sigmask(SIG_BLOCK, &outside_signals, nullptr);

    std::unique_lock lock(mutex_);
    while (true) {
      work_arrived_.wait(lock, [this] { return stopping_ || !jobs_.empty(); });
      Job* job = jobs_.pop_front();
      if (job == nullptr) return;
      lock.unlock();
      job->run();
      lock.lock();
      --unfinished_;
    }
  }

  const size_t max_threads_;
  std::mutex mutex_;
  std::condition_variable work_arrived_;
  List<Job> jobs_;
  size_t unfinished_ = 0;
  std::vector<pthread_t> threads_;
  bool stopping_ = false;
};

BlockingPool::BlockingPool(size_t max_threads) : threads_(std::make_unique<Threads>(max_threads)) {}

BlockingPool::~BlockingPool() = default;

void BlockingPool::submit(Job& job) { threads_->submit(job); }

}  // namespace io
