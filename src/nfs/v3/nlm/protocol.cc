#include "nfs/v3/nlm/protocol.h"

namespace nfs::v3::nlm {
namespace {

constexpr size_t kMaxObjectBytes = 1024;

fs::DataAccess decode_modes(rpc::XdrReader& in) {
  return static_cast<fs::DataAccess>(
      in.u32_up_to(static_cast<uint32_t>(fs::DataAccess::kReadWrite)));
}

bool has_block(Operation basic) { return basic == Operation::kLock || basic == Operation::kCancel; }

WireLock decode_lock(rpc::XdrReader& in) {
  WireLock lock;
  lock.caller_name = in.string(kMaxObjectBytes);
  lock.file = fs::Handle(in.opaque(kMaxObjectBytes));
  lock.owner_handle = in.string(kMaxObjectBytes);
  lock.process = in.u32();
  lock.offset = in.u64();
  lock.length = in.u64();
  return lock;
}

void encode_lock(rpc::XdrWriter& out, const WireLock& lock) {
  out.string(lock.caller_name);
  out.opaque(lock.file.bytes());
  out.string(lock.owner_handle);
  out.u32(lock.process);
  out.u64(lock.offset);
  out.u64(lock.length);
}

}  // namespace

std::optional<Operation> basic_form(Operation operation) {
  if (operation == Operation::kUnmonitoredLock) return Operation::kLock;
  for (const Operation basic : {Operation::kTest, Operation::kLock, Operation::kCancel,
                                Operation::kUnlock, Operation::kGranted}) {
    if (operation == basic || operation == message_form(basic)) return basic;
  }
  return std::nullopt;
}

std::string decode_cookie(rpc::XdrReader& in) { return std::string(in.string(kMaxObjectBytes)); }

LockArguments decode_request(rpc::XdrReader& in, Operation operation) {
  LockArguments request;
  request.operation = *basic_form(operation);
  request.one_way = operation == message_form(request.operation);
  request.monitored = operation != Operation::kUnmonitoredLock;
  request.cookie = decode_cookie(in);
  if (has_block(request.operation)) request.block = in.boolean();
  if (request.operation != Operation::kUnlock) request.exclusive = in.boolean();
  request.lock = decode_lock(in);
  if (request.operation == Operation::kLock) {
    request.reclaim = in.boolean();
    request.state = in.u32();
  }
  return request;
}

void encode_request(rpc::XdrWriter& out, const LockArguments& request) {
  out.string(request.cookie);
  if (has_block(request.operation)) out.boolean(request.block);
  if (request.operation != Operation::kUnlock) out.boolean(request.exclusive);
  encode_lock(out, request.lock);
  if (request.operation == Operation::kLock) {
    out.boolean(request.reclaim);
    out.u32(request.state);
  }
}

void encode_answer(rpc::XdrWriter& out, const LockArguments& request, const LockResults& answer) {
  out.string(request.cookie);
  out.u32(static_cast<uint32_t>(answer.status));
  if (request.operation != Operation::kTest || answer.status != LockStatus::kDenied) return;
  out.boolean(answer.holder_is_exclusive);
  out.u32(answer.holder.process);
  out.string(answer.holder.owner_handle);
  out.u64(answer.holder.offset);
  out.u64(answer.holder.length);
}

ShareArguments decode_share(rpc::XdrReader& in) {
  ShareArguments request;
  request.cookie = decode_cookie(in);
  request.caller_name = in.string(kMaxObjectBytes);
  request.file = fs::Handle(in.opaque(kMaxObjectBytes));
  request.owner_handle = in.string(kMaxObjectBytes);
  request.deny = decode_modes(in);
  request.access = decode_modes(in);
  request.reclaim = in.boolean();
  return request;
}

void encode_share_answer(rpc::XdrWriter& out, const ShareArguments& request, LockStatus status) {
  out.string(request.cookie);
  out.u32(static_cast<uint32_t>(status));
  out.u32(0);  // A sequence number, which nothing uses.
}

void skip_free_all(rpc::XdrReader& in) {
  in.string(kMaxObjectBytes + 1);
  in.u32();
}

RebootNotice decode_reboot_notice(rpc::XdrReader& in) {
  in.string(kMaxObjectBytes);
  RebootNotice notice{in.u32()};
  const rpc::Bytes cookie = in.fixed(notice.cookie.size());
  std::copy(cookie.begin(), cookie.end(), notice.cookie.begin());
  return notice;
}

}  // namespace nfs::v3::nlm
