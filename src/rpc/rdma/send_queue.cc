#include "rpc/rdma/send_queue.h"

#include <fmt/core.h>

#include <array>

#include "rpc/dispatch/endpoint.h"

namespace rpc::rdma {
namespace {

constexpr size_t kChainRequests = 32;
constexpr size_t kRingAlignmentBytes = 64;

}  // namespace

void Transfer::clear() {
  requests_.clear();
  pieces_.clear();
}

void Transfer::add_read(const Piece& into, const Segment& from) {
  requests_.push_back({IBV_WR_RDMA_READ, from.key, from.address, pieces_.size()});
  extend_send(into);
}

void Transfer::add_write(const Piece& from, uint32_t key, uint64_t address) {
  requests_.push_back({IBV_WR_RDMA_WRITE, key, address, pieces_.size()});
  extend_send(from);
}

void Transfer::add_send(bool reply, std::optional<uint32_t> invalidate_key) {
  requests_.push_back({.opcode = invalidate_key ? IBV_WR_SEND_WITH_INV : IBV_WR_SEND,
                       .remote_key = invalidate_key.value_or(0),
                       .first_piece = pieces_.size(),
                       .reply = reply});
}

void Transfer::extend_send(const Piece& piece) {
  pieces_.push_back(piece);
  ++requests_.back().piece_count;
  if (!piece.key) requests_.back().copied_bytes += piece.data.size();
}

struct SendQueue::Chain {
  std::array<ibv_send_wr, kChainRequests> requests;
  std::array<std::array<ibv_sge, kMaxGather>, kChainRequests> elements;
  size_t size = 0;
};

bool SendQueue::Run::await_ready() {
  transfer.succeeded_ = transfer.empty();
  return transfer.empty() || queue.connection_.is_closed();
}

void SendQueue::Run::await_suspend(std::coroutine_handle<> task) {
  transfer.task_ = task;
  transfer.posted_ = 0;
  queue.waiting_.push_back(transfer);
  queue.connection_.endpoint().loop().defer(queue.post_job_);
}

SendQueue::SendQueue(Connection& connection, Link& link, uint32_t depth, QueueMemory ring)
    : connection_(connection),
      link_(link),
      ring_(std::move(ring)),
      ring_bytes_(ring_.buffer().size()),
      ring_key_(ring_.buffer().lkey(link.request().device.keys)),
      ring_end_by_slot_(depth),
      post_job_([this] { post_waiting(); }),
      progress_timer_([this] { check_progress(); }) {}

void SendQueue::post_waiting() {
  while (!connection_.is_closed()) {
    Chain chain;
    while (!waiting_.empty() && chain.size < kChainRequests && append(waiting_.front(), chain)) {
    }
    if (chain.size == 0) return;
    chain.requests[chain.size - 1].send_flags = IBV_SEND_SIGNALED;
    if (const auto posted = link_.post_sends(chain.requests[0]); !posted) {
      connection_.close("a work request was refused: " + io::describe_errno(posted.error().code));
    } else if (!progress_timer_.running()) {
      completed_at_last_check_ = completed_;
      progress_timer_.start(connection_.endpoint().settings().stall_timeout);
    }
  }
}

// Adds the transfer's next request, if there is room for it.
bool SendQueue::append(Transfer& transfer, Chain& chain) {
  if (posted_ - completed_ == ring_end_by_slot_.size()) return false;
  const Transfer::Request& request = transfer.requests_[transfer.posted_];
  std::byte* copy = reserve(request.copied_bytes);
  if (copy == nullptr) return false;

  ibv_send_wr& work = chain.requests[chain.size];
  work = {.wr_id = posted_, .sg_list = chain.elements[chain.size].data(), .opcode = request.opcode};
  if (request.opcode == IBV_WR_SEND_WITH_INV) work.invalidate_rkey = request.remote_key;
  work.wr.rdma = {request.remote_address, request.remote_key};
  if (chain.size > 0) chain.requests[chain.size - 1].next = &work;
  ++chain.size;

  bool after_copy = false;
  for (const Piece& piece :
       std::span(transfer.pieces_).subspan(request.first_piece, request.piece_count)) {
    const auto bytes = static_cast<uint32_t>(piece.data.size());
    if (!piece.key && after_copy) {
      work.sg_list[work.num_sge - 1].length += bytes;
    } else {
      work.sg_list[work.num_sge++] = {
          reinterpret_cast<uintptr_t>(piece.key ? piece.data.data() : copy), bytes,
          raw(piece.key.value_or(ring_key_))};
    }
    after_copy = !piece.key;
    if (after_copy) copy = std::copy(piece.data.begin(), piece.data.end(), copy);
  }

  ring_end_by_slot_[posted_++ % ring_end_by_slot_.size()] = ring_reserved_;
  if (request.reply) ++replies_posted_;
  if (++transfer.posted_ == transfer.requests_.size()) {
    // A call waits for its data, and should not wait for what is posted behind it too.
    if (request.opcode == IBV_WR_RDMA_READ) work.send_flags = IBV_SEND_SIGNALED;
    transfer.end_sequence_ = posted_;
    in_flight_.push_back(transfer);
  }
  return true;
}

std::byte* SendQueue::reserve(size_t bytes) {
  bytes = (bytes + kRingAlignmentBytes - 1) / kRingAlignmentBytes * kRingAlignmentBytes;
  uint64_t start = ring_reserved_;
  if (start % ring_bytes_ + bytes > ring_bytes_) start += ring_bytes_ - start % ring_bytes_;
  if (start + bytes - ring_released_ > ring_bytes_) return nullptr;
  ring_reserved_ = start + bytes;
  return ring_.buffer().data() + start % ring_bytes_;
}

void SendQueue::on_completion(const ibv_wc& completion) {
  if (connection_.is_closed()) return;
  if (completion.status != IBV_WC_SUCCESS) {
    const std::string reason =
        fmt::format("a work request failed: {}", ibv_wc_status_str(completion.status));
    // A flush only follows some other end, such as the client's unmount.
    if (completion.status == IBV_WC_WR_FLUSH_ERR) return connection_.close(reason);
    return connection_.close_for_violation(reason);
  }
  completed_ = completion.wr_id + 1;
  ring_released_ = ring_end_by_slot_[completion.wr_id % ring_end_by_slot_.size()];
  if (!waiting_.empty()) connection_.endpoint().loop().defer(post_job_);
  while (!in_flight_.empty() && in_flight_.front().end_sequence_ <= completed_) {
    Transfer* transfer = in_flight_.pop_front();
    transfer->succeeded_ = true;
    transfer->task_.resume();
  }
}

void SendQueue::abandon() {
  progress_timer_.stop();
  in_flight_.append(waiting_);
  while (Transfer* transfer = in_flight_.pop_front()) transfer->task_.resume();
}

void SendQueue::check_progress() {
  if (posted_ == completed_) return;
  if (std::exchange(completed_at_last_check_, completed_) == completed_) {
    return connection_.close_as_stalled("its work requests do not complete");
  }
  progress_timer_.start(connection_.endpoint().settings().stall_timeout);
}

}  // namespace rpc::rdma
