#include "nfs/v3/nlm/dispatcher.h"

#include "io/log.h"
#include "rpc/dispatch/endpoint.h"
#include "rpc/portmap/look_up.h"

namespace nfs::v3::nlm {
namespace {

// Each holds a socket to its client while it is answered.
constexpr size_t kMaxOneWayCalls = 64;
constexpr size_t kMaxOneWayCallsOfHost = 32;

constexpr std::array<std::string_view, 24> kProcedureNames = {
    "NULL",     "TEST",       "LOCK",       "CANCEL",      "UNLOCK",      "GRANTED",
    "TEST_MSG", "LOCK_MSG",   "CANCEL_MSG", "UNLOCK_MSG",  "GRANTED_MSG", "TEST_RES",
    "LOCK_RES", "CANCEL_RES", "UNLOCK_RES", "GRANTED_RES", "SM_NOTIFY",   "",
    "",         "",           "SHARE",      "UNSHARE",     "NM_LOCK",     "FREE_ALL"};

bool is_datagram(const rpc::Call& call) {
  return call.connection().transport() == rpc::Transport::kUdp;
}

bool is_admitted(const rpc::Call& call) {
  const rpc::Connection& client = call.connection();
  return client.endpoint().admits(client.peer(), client.local());
}

}  // namespace

std::unique_ptr<rpc::Program> make_refusing_program() {
  return std::make_unique<Dispatcher>(rpc::portmap::kPort);
}

rpc::ProgramInfo Dispatcher::info() const {
  return {kProgram, {kVersion, kVersion}, "nlm4", kProcedureNames};
}

io::Task<rpc::Status> Dispatcher::handle(rpc::Call& call) {
  const auto operation = static_cast<Operation>(call.header.procedure.number);
  if (basic_form(operation)) return handle_basic(call, operation);
  switch (operation) {
    case Operation::kShare:
    case Operation::kUnshare:
      return handle_share(call, operation);
    case Operation::kFreeAll:
      return handle_free_all(call);
    case Operation::kNotify:
      return handle_notice(call);
    default:
      return handle_other(call, operation);
  }
}

// A datagram's copy can come after later calls, and would then take a lock again that has been
// given up, or the reverse. A one-way call is not kept, since its repeat asks for the result again.
bool Dispatcher::needs_reply_cache(const rpc::Call& call) const {
  const auto operation = static_cast<Operation>(call.header.procedure.number);
  return is_datagram(call) &&
         ((operation >= Operation::kLock && operation <= Operation::kUnlock) ||
          (operation >= Operation::kShare && operation <= Operation::kFreeAll));
}

// One that NFS itself leaves empty.
uint32_t Dispatcher::reply_cache_group(const rpc::Call& /*call*/) const {
  return static_cast<uint32_t>(Procedure3::kLookup);
}

io::Task<LockResults> Dispatcher::decide(rpc::Call& /*call*/, const LockArguments& request) {
  // Nothing is held, so giving up always succeeds.
  const bool gives_up =
      request.operation == Operation::kUnlock || request.operation == Operation::kCancel;
  co_return LockResults{gives_up ? LockStatus::kGranted : LockStatus::kNoLocks};
}

io::Task<LockStatus> Dispatcher::share(rpc::Call& /*call*/, const ShareArguments& /*request*/) {
  co_return LockStatus::kNoLocks;
}

io::Task<LockStatus> Dispatcher::unshare(rpc::Call& /*call*/, const ShareArguments& /*request*/) {
  co_return LockStatus::kGranted;
}

io::Task<rpc::Status> Dispatcher::handle_basic(rpc::Call& call, Operation operation) {
  rpc::XdrReader in = call.arguments();
  LockArguments request = decode_request(in, operation);
  if (!in.ok()) co_return rpc::Status::kGarbageArguments;
  request.by_datagram = is_datagram(call);
  const Route route{call.connection().peer(), call.connection().local()};
  if (request.one_way) {
    if (!is_admitted(call)) co_return rpc::Status::kAuthTooWeak;
    if (!begin_one_way_call(route.peer.host())) co_return rpc::Status::kSystemError;
  }

  LockResults answer{LockStatus::kDenied};  // For GRANTED: this server never waits for a lock.
  if (request.operation != Operation::kGranted) answer = co_await decide(call, request);

  if (request.one_way) {
    co_await send_result(route, request, answer);
    end_one_way_call(route.peer.host());
  } else {
    encode_answer(call.reply, request, answer);
  }
  co_return rpc::Status::kSuccess;
}

bool Dispatcher::begin_one_way_call(const io::Host& host) {
  if (one_way_calls_ == kMaxOneWayCalls) return false;
  size_t& of_host = one_way_calls_by_host_[host];
  if (of_host == kMaxOneWayCallsOfHost) return false;
  ++of_host;
  ++one_way_calls_;
  return true;
}

void Dispatcher::end_one_way_call(const io::Host& host) {
  --one_way_calls_;
  if (--one_way_calls_by_host_.at(host) == 0) one_way_calls_by_host_.erase(host);
}

// If this fails, the client asks again.
io::Task<> Dispatcher::send_result(const Route& route, const LockArguments& request,
                                   const LockResults& answer) const {
  rpc::XdrWriter message;
  encode_answer(message, request, answer);
  const rpc::Procedure procedure = procedure_of(result_form(request.operation));
  const auto client = co_await connect_back(route, request.by_datagram, portmap_port_, nullptr);
  io::Result<void> sent;
  if (client) {
    sent = co_await (*client)->send(procedure, message.xdr());
  } else {
    sent = client.error();
  }
  if (!sent) {
    io::log(io::LogLevel::kWarning,
            "cannot answer a lock request of {}: {}; its portmapper and lock manager must be "
            "reachable over {}",
            route.peer.host_text(), sent.error().message(), request.by_datagram ? "UDP" : "TCP");
  }
}

io::Task<rpc::Status> Dispatcher::handle_share(rpc::Call& call, Operation operation) {
  rpc::XdrReader in = call.arguments();
  const ShareArguments request = decode_share(in);
  if (!in.ok()) co_return rpc::Status::kGarbageArguments;
  io::Task<LockStatus> task =
      operation == Operation::kShare ? share(call, request) : unshare(call, request);
  const LockStatus status = co_await task;
  encode_share_answer(call.reply, request, status);
  co_return rpc::Status::kSuccess;
}

io::Task<rpc::Status> Dispatcher::handle_free_all(rpc::Call& call) {
  rpc::XdrReader in = call.arguments();
  skip_free_all(in);
  if (!in.ok()) co_return rpc::Status::kGarbageArguments;
  if (!is_admitted(call)) co_return rpc::Status::kAuthTooWeak;
  co_await free_all(call);
  co_return rpc::Status::kSuccess;
}

io::Task<rpc::Status> Dispatcher::handle_notice(rpc::Call& call) {
  if (!is_datagram(call) || !call.connection().peer().is_loopback()) {
    co_return rpc::Status::kProcedureUnavailable;
  }
  rpc::XdrReader in = call.arguments();
  const RebootNotice notice = decode_reboot_notice(in);
  if (!in.ok()) co_return rpc::Status::kGarbageArguments;
  co_await on_reboot(notice);
  // In any case, or statd would repeat news for an earlier server.
  co_return rpc::Status::kSuccess;
}

io::Task<rpc::Status> Dispatcher::handle_other(rpc::Call& call, Operation operation) {
  if (operation == Operation::kGrantedResult) {
    rpc::XdrReader in = call.arguments();
    const std::string cookie = decode_cookie(in);
    const auto status = static_cast<LockStatus>(in.u32());
    if (!in.ok()) co_return rpc::Status::kGarbageArguments;
    on_granted_result(call.connection().peer(), cookie, status);
  }
  // The other results answer calls that this server never makes.
  co_return operation <= Operation::kGrantedResult ? rpc::Status::kSuccess
                                                   : rpc::Status::kProcedureUnavailable;
}

}  // namespace nfs::v3::nlm
