#include "nfs/v3/nlm/dispatcher.h"

#include "io/log.h"
#include "rpc/dispatch/endpoint.h"
#include "rpc/portmap/look_up.h"

namespace nfs::v3::nlm {
namespace {

// Each holds a connection to its client while it is answered.
constexpr size_t kMaxOneWayCalls = 64;

constexpr std::array<std::string_view, 16> kProcedureNames = {
    "NULL",     "TEST",       "LOCK",       "CANCEL",     "UNLOCK",      "GRANTED",
    "TEST_MSG", "LOCK_MSG",   "CANCEL_MSG", "UNLOCK_MSG", "GRANTED_MSG", "TEST_RES",
    "LOCK_RES", "CANCEL_RES", "UNLOCK_RES", "GRANTED_RES"};

}  // namespace

std::unique_ptr<rpc::Program> make_refusing_program() {
  return std::make_unique<Dispatcher>(rpc::portmap::kPort);
}

rpc::ProgramInfo Dispatcher::info() const {
  return {kProgram, {kVersion, kVersion}, "nlm4", kProcedureNames};
}

io::Task<rpc::Status> Dispatcher::handle(rpc::Call& call) {
  const auto operation = static_cast<Operation>(call.header.procedure.number);
  if (!basic_form(operation)) co_return handle_other(call, operation);
  const rpc::Status status = co_await handle_basic(call, operation);
  co_return status;
}

io::Task<LockResults> Dispatcher::decide(rpc::Call& /*call*/, const LockArguments& request) {
  // Nothing is held, so giving up always succeeds.
  const bool gives_up =
      request.operation == Operation::kUnlock || request.operation == Operation::kCancel;
  co_return LockResults{gives_up ? LockStatus::kGranted : LockStatus::kNoLocks};
}

io::Task<rpc::Status> Dispatcher::handle_basic(rpc::Call& call, Operation operation) {
  rpc::XdrReader in = call.arguments();
  const LockArguments request = decode_request(in, operation);
  if (!in.ok()) co_return rpc::Status::kGarbageArguments;
  const Route route{call.connection().peer(), call.connection().local()};
  if (request.one_way) {
    if (!call.connection().endpoint().admits(route.peer, route.local)) {
      co_return rpc::Status::kAuthTooWeak;
    }
    if (one_way_calls_ == kMaxOneWayCalls) co_return rpc::Status::kSystemError;
    ++one_way_calls_;
  }

  LockResults answer{LockStatus::kDenied};  // For GRANTED: this server never waits for a lock.
  if (request.operation != Operation::kGranted) answer = co_await decide(call, request);

  if (request.one_way) {
    co_await send_result(route, request, answer);
    --one_way_calls_;
  } else {
    encode_answer(call.reply, request, answer);
  }
  co_return rpc::Status::kSuccess;
}

// If this fails, the client asks again.
io::Task<> Dispatcher::send_result(const Route& route, const LockArguments& request,
                                   const LockResults& answer) const {
  rpc::XdrWriter message;
  encode_answer(message, request, answer);
  const rpc::Procedure procedure = procedure_of(result_form(request.operation));
  const auto client = co_await connect_back(route, portmap_port_, nullptr);
  io::Result<void> sent;
  if (client) {
    sent = co_await (*client)->send(procedure, message.xdr());
  } else {
    sent = client.error();
  }
  if (!sent) {
    io::log(io::LogLevel::kWarning,
            "cannot answer a lock request of {}: {}; its portmapper and lock manager must be "
            "reachable over TCP",
            route.peer.host_text(), sent.error().message());
  }
}

rpc::Status Dispatcher::handle_other(rpc::Call& call, Operation operation) {
  rpc::XdrReader in = call.arguments();
  switch (operation) {
    case Operation::kNull:
    case Operation::kTestResult:
    case Operation::kLockResult:
    case Operation::kCancelResult:
    case Operation::kUnlockResult:
    case Operation::kFreeAll:  // It frees only what the next three give.
      return rpc::Status::kSuccess;
    case Operation::kShare:
    case Operation::kUnshare:
    case Operation::kUnmonitoredLock:  // For DOS, whose reboots nothing would report.
      call.reply.string(decode_cookie(in));
      call.reply.u32(static_cast<uint32_t>(LockStatus::kNoLocks));
      if (operation != Operation::kUnmonitoredLock) call.reply.u32(0);  // The sequence number.
      break;
    case Operation::kGrantedResult: {
      const std::string cookie = decode_cookie(in);
      const auto status = static_cast<LockStatus>(in.u32());
      if (in.ok()) on_granted_result(call.connection().peer(), cookie, status);
      break;
    }
    default:
      return rpc::Status::kProcedureUnavailable;
  }
  return in.ok() ? rpc::Status::kSuccess : rpc::Status::kGarbageArguments;
}

}  // namespace nfs::v3::nlm
