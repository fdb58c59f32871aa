#include "nfs/v4/compound.h"

#include "nfs/numbers.h"
#include "nfs/v4/operations/open_arguments.h"

namespace nfs::v4 {
namespace {

// All but file data is built on the heap. This has room for the largest extended attribute.
constexpr size_t kMaxResultBytes = 68 << 10;

size_t less(size_t amount, size_t taken) { return amount - std::min(amount, taken); }

}  // namespace

Compound::Compound(Worker& serving, rpc::Call& served)
    : worker(serving),
      shared(serving.shared),
      files(serving.files),
      call(served),
      in(served.arguments()),
      out(served.reply),
      caller(access::caller_of(served)),
      principal(Principal::of(served)),
      owners(shared.owners) {}

io::Task<Status> Compound::move_to(Location& location, fs::Handle handle, Move how) {
  fs::FileRef file;
  bool is_barred = false;
  if (PseudoRoot::is_pseudo(handle)) {
    co_await files.learn_name(caller);
    const PseudoRoot::Node* const node = worker.pseudo_root()->find(handle);
    if (node == nullptr || (node->parent != nullptr && !node->leads_somewhere(caller))) {
      co_return Status::kStale;
    }
  } else {
    auto resolved = co_await files.resolve(caller, handle);
    if (resolved) {
      file = std::move(*resolved);
    } else {
      is_barred = resolved.error() == fs::Failure::kWrongSecurity &&
                  (how == Move::kSave || (how == Move::kPut && next_operation_judges_flavor()));
      if (!is_barred) co_return status_of(resolved.error());
    }
  }
  location.is_barred = is_barred;
  location.handle = handle;
  location.file = std::move(file);
  location.stateid = kInvalidStateid;
  co_return Status::kOk;
}

// SAVEFH does not count as the next.
bool Compound::next_operation_judges_flavor() const {
  rpc::XdrReader ahead = in;
  for (uint32_t next = index + 1; next < operation_count; ++next) {
    const uint32_t number = ahead.u32();
    if (number == kOpenOperation) return opens_by_name(ahead);
    if (number != kSaveHandleOperation) return operation_of(number, minor_version).judges_flavor;
  }
  return true;
}

Stateid Compound::decode_stateid(const Location& location) {
  const Stateid id = Stateid::decode(in);
  return id == kCurrentStateid ? location.stateid : id;
}

// A delegation serves all of a client's users, and the client's own principal may tidy up.
Result<Holding*> Compound::check_own(Holdings& holdings, const Stateid& stateid,
                                     Holding::Kind kind) const {
  auto holding = holdings.check(stateid, current.handle, kind);
  if (!holding || kind == Holding::Kind::kDelegation) return holding;
  const Holding* open = kind == Holding::Kind::kLock ? holdings.find((*holding)->open) : *holding;
  const bool is_allowed = principal.may_use_state_of(open->opener) ||
                          (principal.kerberos && principal == client->who.principal);
  if (!is_allowed) return Status::kWrongCredentials;
  return holding;
}

size_t Compound::room_bytes() const {
  const size_t used = out.size() + spare_bytes();
  return std::min({less(session_limit(), used + data_bytes_), less(stream_limit(), used),
                   less(kMaxResultBytes, used)});
}

size_t Compound::room_for_data() const {
  const size_t used = out.size() + spare_bytes() + kWordBytes;
  const size_t chunk_bytes = next_chunk_bytes();
  const size_t in_session = less(session_limit(), used + data_bytes_) / kWordBytes * kWordBytes;
  const size_t in_stream = less(stream_limit(), used) / kWordBytes * kWordBytes;
  return std::min(in_session, chunk_bytes > 0 ? chunk_bytes : in_stream);
}

Status Compound::check_room(size_t more_bytes) const {
  const size_t used = out.size() + spare_bytes() + more_bytes;
  if (used > std::min(stream_limit(), kMaxResultBytes)) return Status::kReplyTooBig;
  if (used + data_bytes_ <= session_limit()) return Status::kOk;
  return used + data_bytes_ > session->terms.fore.reply_bytes ? Status::kReplyTooBig
                                                              : Status::kReplyTooBigToCache;
}

void Compound::add_data(rdmapool::Slice data) {
  data_bytes_ += rpc::padded(data.size());
  if (next_chunk_bytes() == 0) inline_data_bytes_ += rpc::padded(data.size());
  ++data_items_;
  out.bulk_opaque(std::move(data));
}

// The next operation must at least be able to fail.
size_t Compound::spare_bytes() const { return is_last_operation() ? 0 : 3 * kWordBytes; }

size_t Compound::session_limit() const {
  if (!slot) return SIZE_MAX;
  const ChannelLimits& limits = session->terms.fore;
  return slot->must_keep_reply ? limits.cached_reply_bytes : limits.reply_bytes;
}

size_t Compound::stream_limit() const { return less(call.room.stream_bytes, inline_data_bytes_); }

// Write chunks pair with READ and READLINK in order (RFC 8267, 6.4.1).
size_t Compound::next_chunk_bytes() const {
  const std::vector<size_t>& chunks = call.room.write_chunk_bytes;
  return data_items_ < chunks.size() ? chunks[data_items_] : 0;
}

}  // namespace nfs::v4
