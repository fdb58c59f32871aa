#include "rpc/gss/bodies.h"

#include <algorithm>

namespace rpc::gss {
namespace {

constexpr size_t kWordBytes = 4;

// A Message is only a view, but the memory is the call's own.
MutableBytes writable(Bytes bytes) { return {const_cast<std::byte*>(bytes.data()), bytes.size()}; }

// Padding lies in no buffer, and must be encrypted too. So an item's last odd bytes join the
// stream.
void add_item_in_words(XdrWriter& out, const Bulk& item) {
  std::array<std::byte, kWordBytes> odd{};
  auto* odd_end = odd.begin();
  size_t left = item.bytes / kWordBytes * kWordBytes;
  bool has_begun = false;
  for (const rdmapool::Slice& slice : item.slices) {
    const size_t bytes = std::min(left, slice.size());
    left -= bytes;
    odd_end = std::ranges::copy(slice.bytes().subspan(bytes), odd_end).out;
    if (bytes == 0) continue;
    if (std::exchange(has_begun, true)) {
      out.extend_bulk(part_of(slice, 0, bytes));
    } else {
      out.bulk_fixed(part_of(slice, 0, bytes), MayUseChunk::kNo);
    }
  }
  out.fixed({odd.begin(), odd_end});
}

}  // namespace

// The body's length, and the sequence number.
size_t Bodies::prefix_bytes() const {
  return 2 * kWordBytes + (is_private_ ? Tokens::kWrapPrefixBytes : 0);
}

size_t Bodies::suffix_bytes() const {
  return is_private_ ? tokens_.wrap_suffix_bytes() : kWordBytes + tokens_.mic_bytes();
}

bool Bodies::open_arguments(Envelope& call) const {
  if (!call.message.bulk.empty()) return false;
  XdrReader in(call.message, call.header.size);
  Bytes body = in.opaque(kMaxMessageBytes);
  if (is_private_) {
    const std::optional<MutableBytes> text = tokens_.unwrap(writable(body));
    if (!text) return false;
    body = *text;
  } else if (!tokens_.check_mic(body, in.opaque(kMaxAuthBytes))) {
    return false;
  }
  if (body.size() < kWordBytes || load_u32(body.data()) != sequence_) return false;

  const auto start = static_cast<size_t>(body.data() - call.message.xdr.data());
  call.header.size = start + kWordBytes;
  call.message.xdr = call.message.xdr.first(start + body.size());
  return true;
}

void Bodies::lay_out_results(XdrWriter& reply, size_t results_position, XdrWriter& spare) const {
  const Message bare = reply.message();
  spare.fixed(bare.xdr.first(results_position));
  spare.extend(prefix_bytes() - kWordBytes);
  spare.u32(sequence_);
  size_t done = results_position;
  for (const Bulk& item : bare.bulk) {
    spare.fixed(bare.xdr.subspan(done, item.position - done));
    add_item_in_words(spare, item);
    done = item.position;
  }
  spare.fixed(bare.xdr.subspan(done));
  spare.extend(suffix_bytes());

  const size_t body_bytes = spare.message().whole_size() - results_position - kWordBytes -
                            (is_private_ ? 0 : suffix_bytes());
  spare.overwrite_u32(results_position, static_cast<uint32_t>(body_bytes));
  std::swap(reply, spare);
  spare.clear();
}

bool Bodies::seal_results(XdrWriter& reply, size_t results_position) const {
  thread_local std::vector<MutableBytes> runs;
  runs.clear();
  const Message body = reply.message().with_start_replaced(results_position + kWordBytes);
  body.for_each_run([](Bytes run, const rdmapool::Slice*) { runs.push_back(writable(run)); });
  if (is_private_) return tokens_.wrap(runs);

  const MutableBytes suffix = runs.back().last(suffix_bytes());
  runs.back() = runs.back().first(runs.back().size() - suffix.size());
  store_u32(suffix.data(), static_cast<uint32_t>(tokens_.mic_bytes()));
  return tokens_.make_mic(runs, suffix.subspan(kWordBytes));
}

}  // namespace rpc::gss
