#include "rpc/rdma/send_queue.h"

#include <algorithm>
#include <array>

#include "io/log.h"
#include "rpc/dispatch/endpoint.h"

namespace rpc::rdma {
namespace {

constexpr size_t kChainRequests = 32;
// A slot is free only once a completion has covered it.
constexpr size_t kMostUnsignalledSends = 16;
constexpr size_t kRingAlignmentBytes = 64;

}  // namespace

void Transfer::clear() {
  requests_.clear();
  pieces_.clear();
}

void Transfer::trim() {
  constexpr size_t kKeptRequests = 128;
  if (std::max(requests_.capacity(), pieces_.capacity()) <= kKeptRequests) return;
  requests_ = std::vector<Work>();
  pieces_ = std::vector<Piece>();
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
  bool is_trial = false;    // Of Send with Invalidate.
  bool is_awaited = false;  // A transfer waits for one of its requests.
  std::array<Transfer*, kChainRequests> ended_by_posting;
  size_t ended_count = 0;
};

bool SendQueue::Run::await_ready() {
  transfer.succeeded_ = transfer.empty();
  return transfer.empty() || queue.connection_.is_closed();
}

void SendQueue::Run::await_suspend(std::coroutine_handle<> task) {
  transfer.task_ = task;
  transfer.posted_ = 0;
  transfer.unfinished_ = transfer.requests_.size();
  queue.waiting_.push_back(transfer);
  queue.connection_.endpoint().loop().defer(queue.post_job_);
}

SendQueue::SendQueue(Connection& connection, Link& link, ReceiveQueue& receives, QueueDepths depths,
                     uint32_t max_reads, QueueMemory ring)
    : connection_(connection),
      link_(link),
      receives_(receives),
      ring_(std::move(ring)),
      ring_bytes_(ring_.buffer().size()),
      ring_key_(ring_.buffer().lkey(link.request().device.keys)),
      max_reads_(max_reads),
      inline_send_bytes_(depths.inline_send_bytes),
      max_gather_(link.request().device.max_gather),
      signals_all_(link.request().device.is_iwarp),
      slots_(depths.sends),
      post_job_([this] { post_waiting(); }),
      progress_timer_([this] { check_progress(); }) {}

void SendQueue::post_waiting() {
  receives_.post_due();
  while (!connection_.is_closed()) {
    Chain chain;
    while (!waiting_.empty() && chain.size < kChainRequests && !chain.is_trial &&
           append(waiting_.front(), chain)) {
    }
    if (chain.size == 0) return;
    if (const PostStatus posted = post(chain); !posted) {
      io::log(io::LogLevel::kWarning,
              "dropping the connection from {}: {} refused a work request: {}",
              connection_.peer().text(), link_.request().device_name, posted.describe());
      return connection_.close("a work request was refused");
    }
    if (signalled_ > retired_ && !progress_timer_.running()) {
      retired_at_last_check_ = retired_;
      progress_timer_.start(connection_.endpoint().settings().stall_timeout);
    }
    for (Transfer* transfer : std::span(chain.ended_by_posting).first(chain.ended_count)) {
      transfer->unlink();
      transfer->succeeded_ = true;
      transfer->task_.resume();
    }
  }
}

PostStatus SendQueue::post(Chain& chain) {
  if (chain.is_awaited ||
      posted_ - signalled_ >= std::min(kMostUnsignalledSends, slots_.size() / 2)) {
    signal(chain.requests[chain.size - 1]);
  }
  ibv_send_wr& first = chain.requests[0];
  return chain.is_trial ? try_invalidation(first) : link_.post_sends(first);
}

// Some providers refuse what their driver claims. The first such Send is posted alone, so that a
// refusal can only mean that one, and leaves nothing half posted.
PostStatus SendQueue::try_invalidation(ibv_send_wr& send) {
  const PostStatus invalidating = link_.post_sends(send);
  invalidation_ = invalidating ? Invalidation::kWorks : Invalidation::kRefused;
  if (invalidating) return invalidating;
  send.opcode = IBV_WR_SEND;
  const PostStatus plain = link_.post_sends(send);
  if (plain && link_.note_invalidation_refused()) {
    io::log(io::LogLevel::kWarning,
            "{} refused Send with Invalidate ({}), so replies go as plain Sends; a newer rdma-core "
            "may have it, and remote_invalidation = no stops this message",
            link_.request().device_name, invalidating.describe());
  }
  return plain;
}

void SendQueue::signal(ibv_send_wr& work) {
  work.send_flags |= IBV_SEND_SIGNALED;
  signalled_ = std::max(signalled_, work.wr_id + 1);
  slot(work.wr_id).is_signalled = true;
}

// Adds the transfer's next request, if there is room for it.
bool SendQueue::append(Transfer& transfer, Chain& chain) {
  const Transfer::Work& next = transfer.requests_[transfer.posted_];
  const bool is_read = next.opcode == IBV_WR_RDMA_READ;
  const bool invalidates = next.opcode == IBV_WR_SEND_WITH_INV;
  const bool is_trial = invalidates && invalidation_ == Invalidation::kUntried;
  if (posted_ - retired_ == slots_.size() || (is_read && reads_in_flight_ == max_reads_) ||
      (is_trial && chain.size > 0)) {
    return false;
  }
  const bool is_inline = fits_inline(transfer);
  std::byte* copy = reserve(is_inline ? 0 : next.copied_bytes);
  if (copy == nullptr) return false;

  ibv_send_wr& work = chain.requests[chain.size];
  work = {.wr_id = posted_, .sg_list = chain.elements[chain.size].data(), .opcode = next.opcode};
  // Soft-iWARP's provider takes the key to invalidate from here, so it goes in both places.
  work.wr.rdma = {next.remote_address, next.remote_key};
  if (invalidates) work.invalidate_rkey = next.remote_key;
  if (invalidates && invalidation_ == Invalidation::kRefused) work.opcode = IBV_WR_SEND;
  is_inline ? gather_inline(transfer, work) : gather(transfer, copy, work);
  if (chain.size > 0) {
    ibv_send_wr& previous = chain.requests[chain.size - 1];
    previous.next = &work;
    if (is_read != (previous.opcode == IBV_WR_RDMA_READ)) signal(previous);
  }
  ++chain.size;
  chain.is_trial = is_trial;

  // A server that is stopping must know that its replies have left before it disconnects.
  const bool ends_by_posting = is_inline && transfer.requests_.size() == 1 && !signals_all_ &&
                               !connection_.endpoint().is_draining();
  if (ends_by_posting) chain.ended_by_posting[chain.ended_count++] = &transfer;
  chain.is_awaited = chain.is_awaited || !ends_by_posting;
  slot(posted_++) = {ends_by_posting ? nullptr : &transfer, ring_reserved_, is_read};
  if (is_read) ++reads_in_flight_;
  if (next.reply) ++replies_posted_;
  const bool is_last = ++transfer.posted_ == transfer.requests_.size();
  if (is_last) in_flight_.push_back(transfer);
  // A call waits for its data, and should not wait for the Reads that are posted behind it too.
  if (signals_all_ || (is_read && is_last)) signal(work);
  return true;
}

bool SendQueue::fits_inline(const Transfer& transfer) const {
  const Transfer::Work& next = transfer.requests_[transfer.posted_];
  if (next.opcode != IBV_WR_SEND && next.opcode != IBV_WR_SEND_WITH_INV) return false;
  if (next.copied_bytes > inline_send_bytes_ || next.piece_count > max_gather_) return false;
  const auto pieces = std::span(transfer.pieces_).subspan(next.first_piece, next.piece_count);
  return std::none_of(pieces.begin(), pieces.end(), [](const Piece& piece) { return piece.key; });
}

// The provider copies the pieces as it posts them, so they need not be registered.
void SendQueue::gather_inline(const Transfer& transfer, ibv_send_wr& work) const {
  const Transfer::Work& next = transfer.requests_[transfer.posted_];
  work.send_flags = IBV_SEND_INLINE;
  for (const Piece& piece :
       std::span(transfer.pieces_).subspan(next.first_piece, next.piece_count)) {
    work.sg_list[work.num_sge++] = {reinterpret_cast<uintptr_t>(piece.data.data()),
                                    static_cast<uint32_t>(piece.data.size()), raw(ring_key_)};
  }
}

// Names the pieces of the transfer's next request. Those with no key are copied to `copy`.
void SendQueue::gather(const Transfer& transfer, std::byte* copy, ibv_send_wr& work) const {
  const Transfer::Work& next = transfer.requests_[transfer.posted_];
  bool after_copy = false;
  for (const Piece& piece :
       std::span(transfer.pieces_).subspan(next.first_piece, next.piece_count)) {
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
  if (completion.wr_id < retired_ || completion.wr_id >= posted_ ||
      slot(completion.wr_id).is_finished) {
    return connection_.close_for_violation("the device completed a request that is not posted");
  }
  io::List<Transfer> finished;
  finish(completion.wr_id, finished);
  if (!waiting_.empty()) connection_.endpoint().loop().defer(post_job_);
  while (Transfer* transfer = finished.pop_front()) {
    transfer->succeeded_ = true;
    transfer->task_.resume();
  }
}

void SendQueue::finish(uint64_t sequence, io::List<Transfer>& finished) {
  uint64_t first = sequence;
  while (first > retired_ && !slot(first - 1).is_signalled) --first;
  for (; first <= sequence; ++first) {
    Slot& done = slot(first);
    done.is_finished = true;
    Transfer* transfer = std::exchange(done.transfer, nullptr);
    if (transfer == nullptr) continue;
    if (done.is_read) --reads_in_flight_;
    if (--transfer->unfinished_ == 0) finished.push_back(*transfer);
  }
  // Slots and the ring are used again only in order.
  while (retired_ < posted_ && slot(retired_).is_finished) {
    ring_released_ = slot(retired_++).ring_end;
  }
}

void SendQueue::abandon() {
  progress_timer_.stop();
  in_flight_.append(waiting_);
  while (Transfer* transfer = in_flight_.pop_front()) transfer->task_.resume();
}

void SendQueue::check_progress() {
  if (signalled_ <= retired_) return;
  if (std::exchange(retired_at_last_check_, retired_) == retired_) {
    return connection_.close_as_stalled("its work requests do not complete");
  }
  progress_timer_.start(connection_.endpoint().settings().stall_timeout);
}

}  // namespace rpc::rdma
