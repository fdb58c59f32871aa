#include "nfs/proxy/read_cache/cached_read.h"

#include "rpc/dispatch/endpoint.h"

namespace nfs::proxy {
namespace {

// A sector, so that a client's direct I/O stays aligned when it asks for the rest.
constexpr uint32_t kCheckedBytes = 512;
constexpr size_t kPageBytes = 4096;

bool agree(const rdmapool::Slice& left, const rdmapool::Slice& right) {
  const size_t bytes = std::min(left.size(), right.size());
  return bytes > 0 && std::memcmp(left.bytes().data(), right.bytes().data(), bytes) == 0;
}

}  // namespace

io::Task<rpc::Status> CachedRead::run() {
  using Found = BlockCache::Visit::Found;
  // Each round waits for something, but not while it holds memory.
  for (bool has_buffer = false;;) {
    const Found found = visit_.look(hit_, has_buffer);
    if (found == Found::kNothing && has_buffer) break;
    if (found == Found::kHit && can_hold_hit(has_buffer)) {
      const rpc::Status status = co_await confirm_hit();
      co_return status;
    }
    hit_ = {};
    if (found == Found::kUnderWay) {
      call_.release_reply_memory();
      co_await visit_.wait(call_.connection().cancellation());
      has_buffer = false;
    } else if (has_buffer) {
      break;
    } else {
      // Others may wait for this call once it has its buffer, so it needs its connection first.
      const bool is_open = co_await connection_.until_open();
      if (is_open) has_buffer = co_await call_.reserve(read_.request().bytes);
      if (!has_buffer) co_return rpc::Status::kDisconnect;
    }
  }
  const rpc::Status status = co_await ask(read_.request().bytes);
  if (answer_) keep(*answer_);
  co_return status;
}

// The reply keeps the cache's buffers from being freed, so its client pays for them. A call that
// has had to wait its turn for a buffer has paid that much already.
bool CachedRead::can_hold_hit(bool has_buffer) {
  const size_t paid_bytes = call_.reply_memory().size();
  if (has_buffer)
    return hit_.pinned_bytes <= paid_bytes || call_.try_charge(hit_.pinned_bytes - paid_bytes);
  if (call_.try_charge(hit_.pinned_bytes) && call_.try_reserve(kCheckedBytes)) return true;
  call_.release_reply_memory();
  return false;
}

io::Task<rpc::Status> CachedRead::confirm_hit() {
  if (trust_ != nullptr && trust_->begin_read_reply(hit_.version)) {
    read_.put_data(call_.reply, call_.reply.size(), hit_.version, hit_.data());
    visit_.confirmed(hit_, 0);
    answered_on_trust_ = true;
    co_return rpc::Status::kSuccess;
  }
  const rpc::Status status = co_await ask(std::min(read_.request().bytes, kCheckedBytes));
  if (!answer_) co_return status;
  // The bytes are compared too, since they are here, and some upstreams' versions lag.
  if (answer_->version != hit_.version || !agree(answer_->data, hit_.slices[0])) {
    visit_.outdated_by(*answer_->version);
    co_return status;
  }
  visit_.confirmed(hit_, answer_->data.size());
  read_.put_data(call_.reply, answer_->results_position, hit_.version, hit_.data());
  co_return status;
}

io::Task<rpc::Status> CachedRead::ask(uint32_t bytes) {
  const CallPlan plan{.shape = read_.shape(),
                      .payload_bytes = bytes,
                      .may_be_resent = read_.shape() == ReplyShape::kRead3,
                      .is_edited = true};
  const rpc::Message message = outgoing_.with_arguments(read_.ask_for(bytes));
  rpc::Status status = co_await connection_.forward(call_, message, plan);
  if (status != rpc::Status::kSuccess) co_return status;
  if (read_.was_too_large(call_.reply)) {
    hit_ = {};
    call_.release_reply_memory();
    const CallPlan as_it_came = plan_call(call_.header, call_.message.xdr);
    status = co_await connection_.forward(call_, outgoing_.message(), as_it_came);
    co_return status;
  }
  answer_ = read_.restore(call_.reply);
  if (answer_ && !answer_->version) {
    // Without versions, each hit would only add a round trip.
    cache_.forget(read_.request().file);
    answer_.reset();
  }
  if (answer_ && trust_ != nullptr) trust_->note_read(answer_->attributes3);
  co_return status;
}

void CachedRead::keep(const ReadReply& reply) {
  rpc::Memory& memory = call_.connection().endpoint().memory();
  rdmapool::Slice data = reply.data;
  size_t buffer_bytes = call_.reply_memory().size();
  // A small file that was asked for with a large READ must not keep that whole buffer.
  if (data.size() > 0 && buffer_bytes > kPageBytes && data.size() < buffer_bytes / 2) {
    if (auto smaller = memory.pool().allocate(data.size())) {
      std::ranges::copy(data.bytes(), smaller->bytes().begin());
      data = rdmapool::Slice(std::move(*smaller));
      buffer_bytes = data.size();
    }
  }
  visit_.fetched(*reply.version, std::move(data), memory.footprint(buffer_bytes));
}

}  // namespace nfs::proxy
