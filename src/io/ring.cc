#include "io/ring.h"

#include <liburing.h>

#include <array>

namespace io {
namespace {

constexpr unsigned kSubmissionEntries = 128;
// No more operations than this are in flight, so completions cannot overflow.
constexpr unsigned kCompletionEntries = 2 * kSubmissionEntries;

}  // namespace

void Ring::Operation::await_suspend(std::coroutine_handle<> task) {
  task_ = task;
  ring_.queued_.push_back(*this);
  ring_.loop_.defer(ring_.submit_job_);
}

SysResult<size_t> Ring::Operation::await_resume() const {
  if (result_ < 0) return Errno{-result_};
  return static_cast<size_t>(result_);
}

Result<std::unique_ptr<Ring>> Ring::create(Loop& loop) {
  auto ring = std::make_unique<io_uring>();
  const int status = io_uring_queue_init(kSubmissionEntries, ring.get(), 0);
  if (status < 0) return system_error("cannot set up io_uring", -status);
  // The kernel's own limit is four workers for each core, which a few stuck operations would take.
  // Before Linux 5.15 it cannot be raised. A zero leaves the limit for sockets as it is.
  std::array<unsigned, 2> max_workers{kCompletionEntries, 0};
  io_uring_register_iowq_max_workers(ring.get(), max_workers.data());
  return std::unique_ptr<Ring>(new Ring(loop, std::move(ring)));
}

Ring::Ring(Loop& loop, std::unique_ptr<io_uring> ring)
    : loop_(loop),
      ring_(std::move(ring)),
      submit_job_([this] { submit(); }),
      completions_(ring_->ring_fd, Readiness::kReadable, [this] { reap(); }) {
  completions_.start();
}

Ring::~Ring() {
  completions_.stop();
  io_uring_queue_exit(ring_.get());
}

Ring::Operation Ring::read(int fd, std::span<std::byte> into, uint64_t offset) {
  return {*this, {IORING_OP_READ, fd, into.data(), into.size(), offset, 0, Personality::kOwn}};
}

Ring::Operation Ring::write(int fd, std::span<const std::byte> from, uint64_t offset,
                            Personality personality) {
  return {*this, {IORING_OP_WRITE, fd, from.data(), from.size(), offset, 0, personality}};
}

Ring::Operation Ring::sync(int fd, Sync what) {
  const uint32_t flags = what == Sync::kData ? IORING_FSYNC_DATASYNC : 0;
  return {*this, {IORING_OP_FSYNC, fd, nullptr, 0, 0, flags, Personality::kOwn}};
}

SysResult<Personality> Ring::add_personality() {
  const int id = io_uring_register_personality(ring_.get());
  if (id < 0) return Errno{-id};
  return static_cast<Personality>(id);
}

void Ring::remove_personality(Personality personality) {
  io_uring_unregister_personality(ring_.get(), static_cast<int>(personality));
}

void Ring::submit() {
  while (!queued_.empty() && in_flight_ < kCompletionEntries) {
    io_uring_sqe* entry = io_uring_get_sqe(ring_.get());
    if (entry == nullptr) break;
    Operation* operation = queued_.pop_front();
    const Operation::Submission& submission = operation->submission_;
    io_uring_prep_rw(submission.opcode, entry, submission.fd, submission.memory,
                     static_cast<unsigned>(submission.bytes), submission.offset);
    entry->fsync_flags = submission.flags;
    entry->personality = static_cast<uint16_t>(submission.personality);
    io_uring_sqe_set_data(entry, operation);
    ++in_flight_;
  }
  io_uring_submit(ring_.get());
  // A kernel that is short of memory leaves entries in the ring, to be offered again.
  const bool has_room = in_flight_ < kCompletionEntries;
  if (io_uring_sq_ready(ring_.get()) > 0 || (has_room && !queued_.empty())) {
    loop_.defer(submit_job_);
  }
  reap();  // Page-cache hits are complete already.
}

void Ring::reap() {
  io_uring_cqe* completion = nullptr;
  while (io_uring_peek_cqe(ring_.get(), &completion) == 0) {
    auto* operation = static_cast<Operation*>(io_uring_cqe_get_data(completion));
    operation->result_ = completion->res;
    io_uring_cqe_seen(ring_.get(), completion);
    --in_flight_;
    if (!queued_.empty()) loop_.defer(submit_job_);
    operation->task_.resume();
  }
}

}  // namespace io
