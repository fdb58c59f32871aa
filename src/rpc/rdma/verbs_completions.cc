#include "rpc/rdma/verbs_completions.h"

#include <algorithm>

#include "io/watchers.h"

namespace rpc::rdma {
namespace {

// Acknowledging takes a lock, and only destroying the queue waits for it.
constexpr unsigned kEventsPerAcknowledgement = 1024;

class VerbsCompletions final : public CompletionSource, private AsyncListener {
 public:
  VerbsCompletions(std::shared_ptr<Device> device, uint32_t entries)
      : device_(std::move(device)), entries_(entries) {}

  ~VerbsCompletions() override {
    watcher_.reset();
    close();  // After this, no other thread can post the job.
    loop_.retract(failure_job_);
  }

  io::Result<ibv_cq*> open() {
    if (queue_) return queue_.get();
    static std::atomic<unsigned> next_vector = 0;
    ibv_context* context = device_->context();
    channel_.reset(ibv_create_comp_channel(context));
    if (!channel_) return io::system_error("cannot create a completion channel");
    make_non_blocking(channel_->fd);
    const auto vector = static_cast<int>(next_vector++ % std::max(context->num_comp_vectors, 1));
    queue_.reset(ibv_create_cq(context, static_cast<int>(entries_),
                               static_cast<AsyncListener*>(this), channel_.get(), vector));
    if (!queue_) return io::system_error("cannot create a completion queue");
    if (const int code = ibv_req_notify_cq(queue_.get(), 0)) {
      queue_.reset();
      return io::system_error("cannot arm a completion queue", code);
    }
    return queue_.get();
  }

  void close() {
    if (queue_) acknowledge_events();
    queue_.reset();
  }

  int poll(std::span<ibv_wc> into) override {
    return ibv_poll_cq(queue_.get(), static_cast<int>(into.size()), into.data());
  }

  bool arm() override { return ibv_req_notify_cq(queue_.get(), 0) == 0; }

  void watch(Events& events) override {
    events_ = &events;
    if (!watcher_)
      watcher_.emplace(channel_->fd, io::Readiness::kReadable, [this] { read_event(); });
    watcher_->start();
  }

  void stop_watching() override {
    if (watcher_) watcher_->stop();
  }

 private:
  void read_event() {
    ibv_cq* queue = nullptr;
    void* context = nullptr;
    if (ibv_get_cq_event(channel_.get(), &queue, &context) == 0) {
      if (++unacknowledged_events_ == kEventsPerAcknowledgement) acknowledge_events();
      events_->on_notified();
    } else if (errno != EAGAIN && errno != EINTR) {
      watcher_->stop();
      events_->on_failed("its completion channel failed");
    }
  }

  void acknowledge_events() {
    ibv_ack_cq_events(queue_.get(), std::exchange(unacknowledged_events_, 0));
  }

  void on_async_event(ibv_event_type /*type*/) override { loop_.post(failure_job_); }

  std::shared_ptr<Device> device_;
  const uint32_t entries_;
  io::Loop& loop_ = io::Loop::current();
  CompletionChannel channel_;
  CompletionQueue queue_;
  std::optional<io::FdWatcher> watcher_;
  Events* events_ = nullptr;
  unsigned unacknowledged_events_ = 0;
  io::Callback failure_job_{[this] {
    if (events_ != nullptr) events_->on_failed("its completion queue failed");
  }};
};

}  // namespace

io::Result<std::unique_ptr<CompletionSource>> make_verbs_completions(std::shared_ptr<Device> device,
                                                                     uint32_t entries) {
  const bool is_shared = device->traits().shares_completions;
  auto source = std::make_unique<VerbsCompletions>(std::move(device), entries);
  if (is_shared) {
    if (const auto opened = source->open(); !opened) return opened.error();
  }
  return std::unique_ptr<CompletionSource>(std::move(source));
}

io::Result<ibv_cq*> open_verbs_queue(CompletionSource& source) {
  return static_cast<VerbsCompletions&>(source).open();
}

void close_verbs_queue(CompletionSource& source) { static_cast<VerbsCompletions&>(source).close(); }

}  // namespace rpc::rdma
