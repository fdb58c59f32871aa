#include "rpc/rdma/verbs_completions.h"

#include <algorithm>

#include "io/watchers.h"

namespace rpc::rdma {
namespace {

// Acknowledging takes a lock, and only destroying the queue waits for it.
constexpr unsigned kEventsPerAcknowledgement = 1024;

class VerbsCompletions final : public CompletionSource, private AsyncListener {
 public:
  explicit VerbsCompletions(std::shared_ptr<Device> device) : device_(std::move(device)) {}

  ~VerbsCompletions() override {
    watcher_.reset();
    if (queue_) acknowledge_events();
    queue_.reset();  // After this, no other thread can post the job.
    loop_.retract(failure_job_);
  }

  io::Result<void> open(uint32_t entries) {
    static std::atomic<unsigned> next_vector = 0;
    ibv_context* context = device_->context();
    channel_.reset(ibv_create_comp_channel(context));
    if (!channel_) return io::system_error("cannot create a completion channel");
    make_non_blocking(channel_->fd);
    const auto vector = static_cast<int>(next_vector++ % std::max(context->num_comp_vectors, 1));
    queue_.reset(ibv_create_cq(context, static_cast<int>(entries),
                               static_cast<AsyncListener*>(this), channel_.get(), vector));
    if (!queue_) return io::system_error("cannot create a completion queue");
    if (const int code = ibv_req_notify_cq(queue_.get(), 0)) {
      return io::system_error("cannot arm a completion queue", code);
    }
    watcher_.emplace(channel_->fd, io::Readiness::kReadable, [this] { read_event(); });
    return {};
  }

  ibv_cq* get() const { return queue_.get(); }

  int poll(std::span<ibv_wc> into) override {
    return ibv_poll_cq(queue_.get(), static_cast<int>(into.size()), into.data());
  }

  bool arm() override { return ibv_req_notify_cq(queue_.get(), 0) == 0; }

  void watch(Events& events) override {
    events_ = &events;
    watcher_->start();
  }

  void stop_watching() override { watcher_->stop(); }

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
  auto source = std::make_unique<VerbsCompletions>(std::move(device));
  if (const auto opened = source->open(entries); !opened) return opened.error();
  return std::unique_ptr<CompletionSource>(std::move(source));
}

ibv_cq* verbs_queue_of(CompletionSource& source) {
  return static_cast<VerbsCompletions&>(source).get();
}

}  // namespace rpc::rdma
