#include "nfs/proxy/reply_reader.h"

#include <algorithm>

#include "nfs/proxy/protocol.h"

namespace nfs::proxy {
namespace {

// Up to this, a result is cheaper to copy than to reserve a buffer for.
constexpr size_t kSmallResultBytes = 2048;
// Linux offers reply chunks of up to this for calls whose replies are nearly always tiny.
constexpr size_t kRoutineReplyChunkBytes = 16 << 10;
// A reply that is too large fails only its own call, unless it is beyond all reason.
constexpr size_t kMaxUpstreamRecordBytes = 128 << 20;
constexpr size_t kStreamStepBytes = 4096;

bool has_unused_write_chunk(const rpc::Call& call) {
  return call.reply.message().bulk.size() < call.room.write_chunk_bytes.size();
}

}  // namespace

ReplyNeeds needs_of(const CallPlan& plan, const rpc::ReplyRoom& room, rpc::Transport transport) {
  if (plan.is_edited && plan.payload_bytes > 0) return {plan.shape, plan.payload_bytes};
  if (!room.write_chunk_bytes.empty()) {
    size_t offered_bytes = 0;
    for (const size_t bytes : room.write_chunk_bytes) offered_bytes += bytes;
    return {plan.shape,
            std::min<size_t>(std::max(offered_bytes, plan.payload_bytes), kMaxTransferBytes)};
  }
  if (plan.payload_bytes > kSmallResultBytes) return {plan.shape, plan.payload_bytes};

  // An RDMA client says how large the reply can be, which helps where the arguments do not.
  const bool is_rdma = transport == rpc::Transport::kRdma;
  size_t bytes = is_rdma && plan.sealed ? 0 : plan.listing_bytes;
  if (is_rdma && room.stream_bytes > kRoutineReplyChunkBytes) bytes = room.stream_bytes;
  bytes = rpc::padded(std::min<size_t>(bytes, kMaxTransferBytes));
  return {plan.is_edited ? plan.shape : ReplyShape::kOpaque, bytes > kSmallResultBytes ? bytes : 0};
}

ReplyReader::ReplyReader(io::Socket& socket, io::Duration record_timeout, Counters& counters)
    : records_(socket, kMaxUpstreamRecordBytes, record_timeout), counters_(counters) {}

io::Task<io::SysResult<ReplyReader::Start>> ReplyReader::next() {
  const auto begun = co_await records_.next_record();
  if (!begun) co_return begun.error();
  const std::span<std::byte> head = std::span(head_).first(head_bytes_);
  const auto got = co_await records_.read(head);
  if (!got) co_return got.error();
  head_left_ = head.first(*got);
  const std::optional<rpc::Direction> direction = rpc::direction_of(head_left_);
  if (!direction) co_return io::Errno{EBADMSG};
  co_return Start{rpc::load_u32(head_.data()), *direction};
}

io::Task<io::SysResult<rpc::Status>> ReplyReader::read_reply(rpc::Call& call, ReplyShape shape) {
  call.reply.clear();
  used_bytes_ = 0;
  if (shape != ReplyShape::kOpaque) {
    const auto placed = co_await read_items(call, shape);
    if (!placed) co_return placed.error();
    if (!*placed) {
      const auto discarded = co_await discard();
      if (!discarded) co_return discarded.error();
      co_return rpc::Status::kDisconnect;
    }
  }

  // A large rest goes to the pool as one item. Its XID stays in the stream, for the transports.
  bool lacks_memory = false;
  if (shape != ReplyShape::kSmall && most_bytes_left() > kSmallResultBytes) {
    const auto begun = co_await append(call.reply, kMinHeadBytes);
    if (!begun) co_return begun.error();
    const size_t bytes = std::min<size_t>(rpc::padded(most_bytes_left()), kMaxTransferBytes);
    if (unused_memory(call).size() + kStreamStepBytes < bytes)
      lacks_memory = !reserve_anew(call, bytes);
    const std::span<std::byte> unused = unused_memory(call);
    const std::span<std::byte> words = unused.first(unused.size() & ~(kWordBytes - 1));
    const auto got = co_await read_into_pool(words);
    if (!got) co_return got.error();
    if (*got > 0) add_item(call, *got, rpc::MayUseChunk::kNo);
  }

  if (!at_end()) {
    const auto complete = co_await read_whole(call.reply, kMaxStreamBytes);
    if (!complete) co_return complete.error();
    if (!*complete) co_return lacks_memory ? rpc::Status::kDisconnect : rpc::Status::kSystemError;
  }
  const bool fits = call.reply.message().whole_size() <= rpc::kMaxMessageBytes;
  co_return fits ? rpc::Status::kSuccess : rpc::Status::kSystemError;
}

// Returns early when the reply is not as foreseen. The rest is then forwarded as it is.
// False if data that must go in a write chunk has no memory now.
io::Task<io::SysResult<bool>> ReplyReader::read_items(rpc::Call& call, ReplyShape shape) {
  using Kind = ReplyScanner::Step::Kind;
  ReplyScanner scanner(shape);
  while (true) {
    const ReplyScanner::Step step = scanner.next(call.reply.xdr());
    if (step.kind == Kind::kDone || step.bytes > most_bytes_left()) break;
    if (step.kind == Kind::kNeedMore) {
      if (call.reply.size() + step.bytes > kMaxStreamBytes) break;
      if (step.bytes <= head_left_.size()) {
        take_from_head(call.reply.extend(step.bytes));
        continue;
      }
      const auto got = co_await append(call.reply, step.bytes);
      if (!got) co_return got.error();
      if (*got < step.bytes) break;
      continue;
    }

    if (call.reply.message().bulk.empty()) head_bytes_ = std::min(call.reply.size(), kMaxHeadBytes);
    if (step.bytes > unused_memory(call).size()) {
      if (step.bytes > kMaxTransferBytes) break;
      if (!reserve_anew(call, step.bytes)) co_return !has_unused_write_chunk(call);
    }
    const auto whole = co_await read_item(call, step.bytes);
    if (!whole) co_return whole.error();
    if (!*whole) break;
  }
  co_return true;
}

// False if the record ended first. The client then sees a length that the data falls short of.
io::Task<io::SysResult<bool>> ReplyReader::read_item(rpc::Call& call, size_t bytes) {
  const std::span<std::byte> memory = unused_memory(call).first(bytes);
  const auto got = co_await read_into_pool(memory);
  if (!got) co_return got.error();
  if (*got < bytes) co_return false;
  add_item(call, bytes, rpc::MayUseChunk::kYes);
  if (const size_t padding_bytes = rpc::padding_of(bytes); padding_bytes > 0) {
    std::array<std::byte, kWordBytes> word{};
    const std::span<std::byte> padding = std::span(word).first(padding_bytes);
    const auto skipped = co_await read(padding);
    if (!skipped) co_return skipped.error();
  }
  co_return true;
}

io::Task<io::SysResult<bool>> ReplyReader::read_whole(rpc::XdrWriter& into, size_t max_bytes) {
  while (!at_end() && into.size() + known_bytes_left() <= max_bytes) {
    const size_t bytes = known_bytes_left() > 0 ? known_bytes_left() : kWordBytes;
    const auto got = co_await append(into, bytes);
    if (!got) co_return got.error();
  }
  if (at_end()) co_return into.size() <= max_bytes;
  const auto discarded = co_await discard();
  if (!discarded) co_return discarded.error();
  co_return false;
}

io::Task<io::SysResult<void>> ReplyReader::discard() {
  std::array<std::byte, kStreamStepBytes> waste{};
  while (!at_end()) {
    const auto got = co_await read(waste);
    if (!got) co_return got.error();
  }
  co_return io::SysResult<void>();
}

io::Task<io::SysResult<size_t>> ReplyReader::append(rpc::XdrWriter& stream, size_t bytes) {
  const size_t size_before = stream.size();
  const std::span<std::byte> room = stream.extend(bytes);
  auto got = co_await read(room);
  stream.truncate(size_before + (got ? *got : 0));
  co_return std::move(got);
}

io::Task<io::SysResult<size_t>> ReplyReader::read(std::span<std::byte> into) {
  const size_t taken = take_from_head(into);
  if (taken == into.size()) co_return taken;
  const std::span<std::byte> rest = into.subspan(taken);
  const auto got = co_await records_.read(rest);
  if (!got) co_return got.error();
  co_return taken + *got;
}

io::Task<io::SysResult<size_t>> ReplyReader::read_into_pool(std::span<std::byte> into) {
  const size_t read_ahead_bytes = head_left_.size() + records_.buffered();
  auto got = co_await read(into);
  if (got) {
    counters_.pooled_reply_bytes.add(*got);
    counters_.copied_reply_bytes.add(std::min(*got, read_ahead_bytes));
  }
  co_return std::move(got);
}

size_t ReplyReader::take_from_head(std::span<std::byte> into) {
  const size_t bytes = std::min(into.size(), head_left_.size());
  std::copy_n(head_left_.begin(), bytes, into.begin());
  head_left_ = head_left_.subspan(bytes);
  return bytes;
}

bool ReplyReader::reserve_anew(rpc::Call& call, size_t bytes) {
  if (!call.try_reserve(bytes)) return false;
  used_bytes_ = 0;
  return true;
}

void ReplyReader::add_item(rpc::Call& call, size_t bytes, rpc::MayUseChunk may_use_chunk) {
  call.reply.bulk_fixed(rpc::part_of(call.reply_memory(), used_bytes_, bytes), may_use_chunk);
  used_bytes_ += bytes;
}

size_t ReplyReader::most_bytes_left() const {
  return records_.in_last_fragment() ? known_bytes_left() : kMaxUpstreamRecordBytes;
}

}  // namespace nfs::proxy
