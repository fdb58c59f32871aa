#include "server/selftest/exchange.h"

#include <fmt/core.h>

#include <algorithm>

#include "rpc/wire/header.h"
#include "server/selftest/pattern.h"

namespace server::selftest {
namespace {

using rpc::rdma::Segment;

constexpr uint32_t kRdmaMessage = 0;
constexpr uint32_t kRdmaNoMessage = 1;
constexpr size_t kReplyOverheadBytes = 64;
// Lies behind what the server may write, and must stay as it is.
constexpr std::byte kGuard{0xa5};
constexpr size_t kGuardBytes = 64;

void put_segment(rpc::XdrWriter& out, const Segment& segment) {
  out.u32(segment.key);
  out.u32(segment.bytes);
  out.u64(segment.address);
}

void put_read_chunk(rpc::XdrWriter& out, size_t position, const std::vector<Segment>& chunk) {
  for (const Segment& segment : chunk) {
    out.boolean(true);
    out.u32(static_cast<uint32_t>(position));
    put_segment(out, segment);
  }
}

void put_write_chunk(rpc::XdrWriter& out, const std::vector<Segment>& chunk) {
  out.boolean(true);
  out.u32(static_cast<uint32_t>(chunk.size()));
  for (const Segment& segment : chunk) put_segment(out, segment);
}

size_t bytes_in_chunk(rpc::XdrReader& in) {
  size_t bytes = 0;
  for (uint32_t count = in.u32_up_to(rpc::rdma::kMaxSegments); count > 0; --count) {
    bytes += Segment{in.u32(), in.u32(), in.u64()}.bytes;
  }
  return bytes;
}

}  // namespace

Exchange::Exchange(uint32_t xid, const ExchangePlan& plan, rdmapool::Buffer memory)
    : xid_(xid), plan_(plan), memory_(std::move(memory)) {}

Exchange::Segments Exchange::segments_over(std::span<std::byte> part) const {
  Segments segments;
  while (!part.empty()) {
    const size_t bytes = std::min(part.size(), plan_.segment_bytes);
    segments.push_back({raw(memory_.rkey()), static_cast<uint32_t>(bytes),
                        reinterpret_cast<uintptr_t>(part.data())});
    part = part.subspan(bytes);
  }
  return segments;
}

// What the server may write to: the data and its padding, or the whole reply.
size_t Exchange::offered_bytes() const {
  return rpc::padded(plan_.bytes) + (plan_.form.step == Step::kList ? kReplyOverheadBytes : 0);
}

rpc::XdrWriter Exchange::encode_arguments() const {
  const Step step = plan_.form.step;
  rpc::XdrWriter call;
  rpc::encode_call(call, xid_, {kProgram, kVersion, static_cast<uint32_t>(step)});
  if (step == Step::kNull) return call;
  if (step == Step::kFinish) call.boolean(plan_.bytes != 0);
  call.u64(plan_.seed);
  if (step != Step::kFinish) call.u32(static_cast<uint32_t>(plan_.bytes));
  if (step != Step::kPut) return call;
  if (!plan_.form.data_in_chunk) {
    std::vector<std::byte> data(plan_.bytes);
    fill_pattern(data, plan_.seed);
    call.fixed(data);
  }
  call.u32(kTrailer);
  return call;
}

rpc::XdrWriter Exchange::encode() {
  const Form& form = plan_.form;
  const rpc::XdrWriter call = encode_arguments();
  const bool reads_data = form.step == Step::kPut && form.data_in_chunk;
  rpc::XdrWriter out;
  for (const uint32_t word : {xid_, 1U, 1U, form.call_in_chunk ? kRdmaNoMessage : kRdmaMessage}) {
    out.u32(word);
  }
  if (form.call_in_chunk) {
    const auto place = memory_.bytes().subspan(reads_data ? offered_bytes() : 0, call.size());
    std::copy(call.xdr().begin(), call.xdr().end(), place.begin());
    put_read_chunk(out, 0, segments_over(place));
  }
  if (reads_data) {
    std::fill(memory_.data() + plan_.bytes, memory_.data() + offered_bytes(), std::byte{0});
    fill_pattern(memory_.bytes().first(plan_.bytes), plan_.seed);
    const auto chunk = memory_.bytes().first(form.padded ? offered_bytes() : plan_.bytes);
    put_read_chunk(out, call.size() - sizeof kTrailer, segments_over(chunk));
  }
  out.boolean(false);

  const bool offers_memory = form.step != Step::kPut && !form.is_inline();
  if (offers_memory) {
    std::fill(memory_.data() + plan_.bytes, memory_.data() + offered_bytes() + kGuardBytes, kGuard);
    if (form.step == Step::kList) out.boolean(false);
    put_write_chunk(out, segments_over(memory_.bytes().first(offered_bytes())));
  }
  if (form.step != Step::kList) {
    out.boolean(false);  // The end of the write list, and no reply chunk.
    out.boolean(false);
  }
  if (!form.call_in_chunk) out.fixed(call.xdr());
  return out;
}

io::Result<Exchange::Answer> Exchange::check(rpc::Bytes reply) const {
  const auto refuse = [this](std::string_view what) {
    return io::Error(
        EPROTO, fmt::format("a call of {} bytes ({}) got {}", plan_.bytes, plan_.form.name, what));
  };
  rpc::XdrReader header(reply);
  header.u64();  // The XID and the version.
  const uint32_t credits = header.u32();
  const uint32_t type = header.u32();
  if (type > kRdmaNoMessage || header.boolean()) return refuse("a transport error");
  size_t written_bytes = 0;
  while (header.boolean()) written_bytes += bytes_in_chunk(header);
  const size_t reply_chunk_bytes = header.boolean() ? bytes_in_chunk(header) : 0;
  if (!header.ok() || credits == 0 || reply_chunk_bytes > memory_.size()) {
    return refuse("a malformed header");
  }

  const rpc::Bytes message = type == kRdmaNoMessage ? memory_.bytes().first(reply_chunk_bytes)
                                                    : reply.subspan(header.position());
  rpc::XdrReader results(message);
  const std::optional<rpc::Status> status = rpc::decode_reply(results);
  if (!status || rpc::load_u32(message.data()) != xid_) return refuse("another call's bytes");
  if (*status != rpc::Status::kSuccess) return refuse(rpc::describe(*status));
  const size_t wrong_bytes = wrong_bytes_in(results, written_bytes);
  if (!results.ok() || results.remaining() != 0) return refuse("a reply of the wrong shape");
  return Answer{credits, wrong_bytes};
}

size_t Exchange::wrong_bytes_in(rpc::XdrReader& results, size_t written_bytes) const {
  const Form& form = plan_.form;
  if (form.step == Step::kNull || form.step == Step::kFinish) return 0;
  size_t wrong = form.step == Step::kPut ? results.u32() : 0;
  if (results.u32() != plan_.bytes) results.fail();
  if (form.step == Step::kPut) return wrong;

  if (written_bytes != (form.data_in_chunk ? plan_.bytes : 0)) results.fail();
  const rpc::Bytes data =
      form.data_in_chunk ? memory_.bytes().first(plan_.bytes) : results.fixed(plan_.bytes);
  wrong += count_wrong_bytes(data, plan_.seed) + (results.u32() == kTrailer ? 0 : 4);
  if (form.is_inline()) return wrong;
  const auto guard =
      memory_.bytes().subspan(form.data_in_chunk ? plan_.bytes : offered_bytes(), kGuardBytes);
  return wrong + guard.size() - std::count(guard.begin(), guard.end(), kGuard);
}

}  // namespace server::selftest
